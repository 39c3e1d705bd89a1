import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.StreamsConfig.InternalConfig;
import org.apache.kafka.streams.TopologyConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.processor.internals.ProcessorNode;
import org.apache.kafka.streams.processor.internals.ProcessorTopology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.Options;

/**
 * Runs scripts in Kafka Streams. It reads scripts up to a line "end", prints them with their
 * results and "end", and begins again. The format is described in script_test.go.
 *
 * <p>Arguments: a directory for state, and "memory" or "rocksdb". A script with the setting
 * rocksdb gets those stores in any case, and one with the setting prompt gets a stream join that
 * looks for unmatched records each time.
 */
public final class Reference {
    private static final Instant WALL_CLOCK = Instant.ofEpochMilli(1_000_000);

    public static void main(String[] args) throws Exception {
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        List<List<String>> scripts = new ArrayList<>();
        for (String line; (line = in.readLine()) != null; ) {
            if (line.equals("end")) {
                scripts.parallelStream().map(s -> run(s, args[0], args[1].equals("memory"))).toList().forEach(out::print);
                out.println("end");
                out.flush();
                scripts.clear();
            } else if (line.startsWith("case ")) {
                scripts.add(new ArrayList<>(List.of(line)));
            } else if (line.startsWith("> ")) {
                scripts.get(scripts.size() - 1).add(line);
            }
        }
    }

    private static String run(List<String> script, String directory, boolean inMemory) {
        String[] head = script.get(0).split(" ");
        Map<String, Long> settings = new HashMap<>();
        for (int i = 2; i < head.length; i++) {
            String[] pair = head[i].split("=");
            settings.put(pair[0], Long.parseLong(pair[1]));
        }
        inMemory &= !settings.containsKey("rocksdb");
        Properties config = config(directory, inMemory);
        var builder = new StreamsBuilder(new TopologyConfig(new StreamsConfig(config)));
        new Topologies(builder, settings, inMemory).build(head[1]);

        var text = new StringBuilder(script.get(0)).append('\n');
        var strings = Serdes.String();
        try (var driver = new TopologyTestDriver(builder.build(), config, WALL_CLOCK)) {
            var output = driver.createOutputTopic("out", strings.deserializer(), strings.deserializer());
            for (String line : script.subList(1, script.size())) {
                text.append(line).append('\n');
                String[] step = line.split(" ");
                if (step[1].equals("wait")) {
                    for (int ms = Integer.parseInt(step[2]); ms > 0; ms--) { // as a real clock does
                        driver.advanceWallClockTime(Duration.ofMillis(1));
                    }
                } else {
                    if (settings.containsKey("prompt")) {
                        lookForUnmatchedRecords(driver);
                    }
                    driver.createInputTopic(step[1], strings.serializer(), strings.serializer())
                        .pipeInput(parse(step[2]), parse(step[3]), Long.parseLong(step[4]));
                }
                while (!output.isEmpty()) {
                    var r = output.readRecord();
                    text.append("< " + show(r.key()) + " " + show(r.value()) + " " + r.timestamp() + "\n");
                }
            }
        } catch (RuntimeException | ReflectiveOperationException e) {
            text.append("< failed: " + (e.getCause() == null ? e : e.getCause()).toString().replace('\n', ' ') + "\n");
        }
        return text.toString();
    }

    /**
     * A stream join skips its search for unmatched records while the oldest is too recent, and can
     * take a later one for the oldest. This makes it search at the next record.
     */
    private static void lookForUnmatchedRecords(TopologyTestDriver driver) throws ReflectiveOperationException {
        var topology = (ProcessorTopology) field(TopologyTestDriver.class, "processorTopology").get(driver);
        var join = Class.forName("org.apache.kafka.streams.kstream.internals.KStreamKStreamJoin$KStreamKStreamJoinProcessor");
        for (var node : topology.processors()) {
            Object processor = field(ProcessorNode.class, "processor").get(node);
            if (join.isInstance(processor)) {
                Object tracker = field(join, "sharedTimeTracker").get(processor);
                field(tracker.getClass(), "minTime").setLong(tracker, Integer.MIN_VALUE);
            }
        }
    }

    private static Field field(Class<?> owner, String name) throws NoSuchFieldException {
        Field field = owner.getDeclaredField(name);
        field.setAccessible(true);
        return field;
    }

    private static Properties config(String directory, boolean inMemory) {
        var p = new Properties();
        p.put(StreamsConfig.APPLICATION_ID_CONFIG, "test");
        p.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "127.0.0.1:1"); // required, and never dialled
        p.put(StreamsConfig.STATE_DIR_CONFIG, Path.of(directory, Thread.currentThread().getName()).toString());
        p.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        p.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        p.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        p.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, QuickOpen.class);
        if (inMemory) {
            p.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class);
        }
        // By default these results wait for the wall clock, so that no two runs need agree.
        p.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_OUTER_JOIN_SPURIOUS_RESULTS_FIX, 0L);
        p.put(InternalConfig.EMIT_INTERVAL_MS_KSTREAMS_WINDOWED_AGGREGATION, 0L);
        return p;
    }

    /** Versioned stores exist only on RocksDB, where opening and closing take most of a run. */
    public static final class QuickOpen implements RocksDBConfigSetter {
        @Override
        public void setConfig(String store, Options options, Map<String, Object> configs) {
            options.setMaxFileOpeningThreads(1);
            options.setStatsDumpPeriodSec(0);
            options.setStatsPersistPeriodSec(0);
            options.setAvoidFlushDuringShutdown(true);
            options.setAllowFAllocate(false);
            options.setTableCacheNumshardbits(0);
        }

        @Override
        public void close(String store, Options options) {}
    }

    private static String parse(String word) {
        return word.equals("null") ? null : word.equals("\"\"") ? "" : word;
    }

    static String show(String s) {
        return s == null ? "null" : s.isEmpty() ? "\"\"" : s;
    }
}
