import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Arrays;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.WindowedSerdes;
import org.apache.kafka.streams.kstream.internals.TimeWindow;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;
import org.apache.kafka.streams.state.WindowStore;

/**
 * The topologies. Every update is emitted. The DSL's count does that only with its cache off, at the price of a RocksDB
 * write and a changelog record for each input, so the counts here are processors over cached stores.
 */
final class Workloads {
  public record Order(String id, long cents) {}

  public record Taxed(String id, long cents, long tax) {}

  public record Totals(long orders, long total_cents) {}

  public record Receipt(String id, long orders, long total_cents) {}

  public record Customer(String tier) {}

  public record Tiered(String id, long cents, String tier) {}

  static final Duration WINDOW = Duration.ofSeconds(10);
  static final Serde<String> TEXT = Serdes.String();

  static void build(StreamsBuilder b, String workload, String input, String table, String output) {
    switch (workload) {
      case "map" -> orders(b, input)
          .mapValues(o -> new Taxed(o.id(), o.cents(), o.cents() / 5))
          .to(output, Produced.with(TEXT, json(Taxed.class)));
      case "orders" -> {
        addStore(b, "totals", json(Totals.class));
        orders(b, input).processValues(Tally::new, "totals").to(output, Produced.with(TEXT, json(Receipt.class)));
      }
      case "wordcount" -> {
        addStore(b, "counts", Serdes.Long());
        b.stream(input, Consumed.with(TEXT, TEXT))
            .flatMapValues(line -> Arrays.asList(line.split(" ")))
            .selectKey((key, word) -> word)
            .repartition(Repartitioned.with(TEXT, TEXT).withName("words"))
            .processValues(Count::new, "counts")
            .to(output, Produced.with(TEXT, Serdes.Long()));
      }
      case "window" -> {
        b.addStateStore(Stores.windowStoreBuilder(
            Stores.persistentWindowStore("counts", Duration.ofHours(1), WINDOW, false), TEXT, Serdes.Long()).withCachingEnabled());
        orders(b, input)
            .process(CountWindow::new, "counts")
            .to(output, Produced.with(WindowedSerdes.timeWindowedSerdeFrom(String.class, WINDOW.toMillis()), Serdes.Long()));
      }
      case "join" -> orders(b, input)
          .join(b.table(table, Consumed.with(TEXT, json(Customer.class)), Materialized.as("customers")),
              (o, c) -> new Tiered(o.id(), o.cents(), c.tier()))
          .to(output, Produced.with(TEXT, json(Tiered.class)));
      default -> throw new IllegalArgumentException("unknown workload: " + workload);
    }
  }

  static KStream<String, Order> orders(StreamsBuilder b, String input) {
    return b.stream(input, Consumed.with(TEXT, json(Order.class)));
  }

  static <V> void addStore(StreamsBuilder b, String name, Serde<V> values) {
    b.addStateStore(Stores.keyValueStoreBuilder(Stores.persistentKeyValueStore(name), TEXT, values).withCachingEnabled());
  }

  static class Tally extends ContextualFixedKeyProcessor<String, Order, Receipt> {
    KeyValueStore<String, Totals> store;

    public void init(FixedKeyProcessorContext<String, Receipt> context) {
      super.init(context);
      store = context.getStateStore("totals");
    }

    public void process(FixedKeyRecord<String, Order> r) {
      Totals old = store.get(r.key());
      long cents = r.value().cents();
      Totals now = old == null ? new Totals(1, cents) : new Totals(old.orders() + 1, old.total_cents() + cents);
      store.put(r.key(), now);
      context().forward(r.withValue(new Receipt(r.value().id(), now.orders(), now.total_cents())));
    }
  }

  static class Count extends ContextualFixedKeyProcessor<String, String, Long> {
    KeyValueStore<String, Long> store;

    public void init(FixedKeyProcessorContext<String, Long> context) {
      super.init(context);
      store = context.getStateStore("counts");
    }

    public void process(FixedKeyRecord<String, String> r) {
      long count = next(store.get(r.key()));
      store.put(r.key(), count);
      context().forward(r.withValue(count));
    }
  }

  static class CountWindow extends ContextualProcessor<String, Order, Windowed<String>, Long> {
    WindowStore<String, Long> store;

    public void init(ProcessorContext<Windowed<String>, Long> context) {
      super.init(context);
      store = context.getStateStore("counts");
    }

    public void process(Record<String, Order> r) {
      long start = r.timestamp() - r.timestamp() % WINDOW.toMillis();
      long count = next(store.fetch(r.key(), start));
      store.put(r.key(), count, start);
      context().forward(new Record<>(new Windowed<>(r.key(), new TimeWindow(start, start + WINDOW.toMillis())), count, r.timestamp()));
    }
  }

  static long next(Long count) {
    return count == null ? 1 : count + 1;
  }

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
}
