import java.util.HexFormat;
import java.util.UUID;
import java.util.function.Function;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.SessionWindowedSerializer;
import org.apache.kafka.streams.kstream.TimeWindowedSerializer;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.kstream.internals.TimeWindow;
import org.apache.kafka.streams.kstream.internals.WindowedSerializer;
import org.apache.kafka.streams.kstream.internals.WindowedStreamPartitioner;

/** Turns each key, which is text, into the bytes that Java writes for it and the partition that they go to. */
final class Formats {
    static boolean build(Topologies t, String name) {
        var strings = Serdes.String().serializer();
        switch (name) {
            case "bytes-string" -> plain(t, Serdes.String(), s -> s);
            case "bytes-bytes" -> plain(t, Serdes.ByteArray(), HexFormat.of()::parseHex);
            case "bytes-int16" -> plain(t, Serdes.Short(), Short::valueOf);
            case "bytes-int32" -> plain(t, Serdes.Integer(), Integer::valueOf);
            case "bytes-int64" -> plain(t, Serdes.Long(), Long::valueOf);
            case "bytes-float32" -> plain(t, Serdes.Float(), Float::valueOf);
            case "bytes-float64" -> plain(t, Serdes.Double(), Double::valueOf);
            case "bytes-uuid" -> plain(t, Serdes.UUID(), UUID::fromString);
            case "bytes-window" -> windowed(t, new TimeWindowedSerializer<>(strings), false);
            case "bytes-session" -> windowed(t, new SessionWindowedSerializer<>(strings), true);
            default -> {
                return false;
            }
        }
        return true;
    }

    private static <K> void plain(Topologies t, Serde<K> serde, Function<String, K> parse) {
        t.left().map((k, v) -> {
            byte[] bytes = serde.serializer().serialize("typed", parse.apply(k));
            return result(bytes, BuiltInPartitioner.partitionForKey(bytes, partitions(t)));
        }).to("out");
    }

    /** The text is start/end/key. */
    private static void windowed(Topologies t, WindowedSerializer<String> serializer, boolean session) {
        var partitioner = new WindowedStreamPartitioner<String, String>(serializer);
        t.left().map((k, v) -> {
            String[] parts = k.split("/", 3);
            long start = Long.parseLong(parts[0]), end = Long.parseLong(parts[1]);
            var key = new Windowed<>(parts[2], session ? new SessionWindow(start, end) : new TimeWindow(start, end));
            int partition = partitioner.partitions("typed", key, v, new RecordHeaders(), partitions(t)).orElseThrow().iterator().next();
            return result(serializer.serialize("typed", key), partition);
        }).to("out");
    }

    private static int partitions(Topologies t) {
        return t.settings.get("partitions").intValue();
    }

    private static KeyValue<String, String> result(byte[] bytes, int partition) {
        return KeyValue.pair(HexFormat.of().formatHex(bytes), Integer.toString(partition));
    }
}
