import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** examples/orders on Kafka Streams. Any flag with a dot in its name is a Streams setting. */
public class Orders {
  public record Order(String id, long cents) {}

  public record Totals(long orders, long total_cents) {}

  public record Receipt(String id, long orders, long total_cents) {}

  static final ObjectMapper JSON = new ObjectMapper();

  static <T> Serde<T> json(Class<T> type) {
    ObjectReader reader = JSON.readerFor(type);
    ObjectWriter writer = JSON.writerFor(type);
    return Serdes.serdeFrom(
        (topic, value) -> {
          try {
            return value == null ? null : writer.writeValueAsBytes(value);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        },
        (topic, bytes) -> {
          try {
            return bytes == null ? null : reader.readValue(bytes);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
  }

  static class Tally implements FixedKeyProcessor<String, Order, Receipt> {
    FixedKeyProcessorContext<String, Receipt> context;
    KeyValueStore<String, Totals> store;

    public void init(FixedKeyProcessorContext<String, Receipt> context) {
      this.context = context;
      store = context.getStateStore("totals");
    }

    public void process(FixedKeyRecord<String, Order> r) {
      Totals old = store.get(r.key());
      long cents = r.value().cents();
      Totals now = old == null ? new Totals(1, cents) : new Totals(old.orders() + 1, old.total_cents() + cents);
      store.put(r.key(), now);
      context.forward(r.withValue(new Receipt(r.value().id(), now.orders(), now.total_cents())));
    }
  }

  public static void main(String[] args) {
    Map<String, String> flags = new HashMap<>();
    for (int i = 0; i + 1 < args.length; i += 2) flags.put(args[i].substring(2), args[i + 1]);
    Properties p = new Properties();
    p.put("bootstrap.servers", flags.get("brokers"));
    p.put("application.id", flags.get("app-id"));
    p.put("state.dir", flags.get("state-dir"));
    p.put("processing.guarantee", "exactly_once_v2");
    p.put("errors.dead.letter.queue.topic.name", flags.get("dlq"));
    p.put("deserialization.exception.handler", "org.apache.kafka.streams.errors.LogAndContinueExceptionHandler");
    flags.forEach((k, v) -> { if (k.contains(".")) p.put(k, v); });

    StreamsBuilder b = new StreamsBuilder();
    b.addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore("totals"), Serdes.String(), json(Totals.class)).withCachingEnabled());
    b.stream(flags.get("input"), Consumed.with(Serdes.String(), json(Order.class)))
        .processValues(Tally::new, "totals")
        .to(flags.get("output"), Produced.with(Serdes.String(), json(Receipt.class)));
    KafkaStreams streams = new KafkaStreams(b.build(p), p);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(Duration.ofSeconds(20))));
    streams.start();
  }
}
