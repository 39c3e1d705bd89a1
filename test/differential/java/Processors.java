import java.time.Duration;
import java.util.Iterator;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.TreeMap;
import java.util.function.Function;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.kstream.internals.SessionWindow;
import org.apache.kafka.streams.processor.PunctuationType;
import org.apache.kafka.streams.processor.StateStore;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;

/** The topologies of processors_test.go. */
final class Processors {
    private final Topologies t;

    Processors(Topologies t) {
        this.t = t;
    }

    boolean build(String name) {
        var text = Topologies.TEXT;
        switch (name) {
            case "store-key-value" -> process(keyValues(), Processors::keyValue, null);
            case "store-window" -> {
                // Kafka Streams counts retention from a window's start, and leaves its last millisecond out.
                Duration size = t.span("size"), retention = t.span("retention").plus(size).plusMillis(1);
                var store = t.inMemory ? Stores.inMemoryWindowStore("store", retention, size, false) : Stores.persistentWindowStore("store", retention, size, false);
                process(Stores.windowStoreBuilder(store, text, text), this::window, null);
            }
            case "store-session" -> {
                Duration retention = t.span("retention").plusMillis(1);
                var store = t.inMemory ? Stores.inMemorySessionStore("store", retention) : Stores.persistentSessionStore("store", retention);
                process(Stores.sessionStoreBuilder(store, text, text), this::session, null);
            }
            case "store-versioned" -> process(Stores.versionedKeyValueStoreBuilder(
                Stores.persistentVersionedKeyValueStore("store", t.span("history")), text, text), this::versioned, null);
            case "punctuate-stream-time" -> process(keyValues(), Processors::put, PunctuationType.STREAM_TIME);
            case "punctuate-wall-clock" -> process(keyValues(), Processors::put, PunctuationType.WALL_CLOCK_TIME);
            case "chain-shared-store" -> {
                process(keyValues(), Processors::put, null);
                process(t.right(), Processors::put, null);
            }
            default -> {
                return false;
            }
        }
        return true;
    }

    private StoreBuilder<KeyValueStore<String, String>> keyValues() {
        var store = t.inMemory ? Stores.inMemoryKeyValueStore("store") : Stores.persistentKeyValueStore("store");
        return Stores.keyValueStoreBuilder(store, Topologies.TEXT, Topologies.TEXT);
    }

    /** Changes a store, and returns what it then reads. */
    private interface Handler<S> {
        String handle(S store, String key, String value, long time);
    }

    private <S extends StateStore> void process(StoreBuilder<S> builder, Handler<S> handler, PunctuationType clock) {
        t.builder.addStateStore(builder);
        process(t.left(), handler, clock);
    }

    private <S extends StateStore> void process(KStream<String, String> in, Handler<S> handler, PunctuationType clock) {
        in.process(() -> new ContextualProcessor<String, String, String, String>() {
            @Override
            public void init(ProcessorContext<String, String> context) {
                super.init(context);
                if (clock != null) {
                    KeyValueStore<String, String> store = context.getStateStore("store");
                    context.schedule(t.span("every"), clock, now -> context.forward(new Record<>("tick", rows(store.all()), now)));
                }
            }

            @Override
            public void process(Record<String, String> r) {
                String key = Objects.requireNonNullElse(r.key(), "none");
                context().forward(r.withValue(handler.handle(context().getStateStore("store"), key, r.value(), r.timestamp())));
            }
        }, "store").to("out");
    }

    private static String put(KeyValueStore<String, String> store, String key, String value, long time) {
        String before = store.get(key);
        store.put(key, value);
        return before;
    }

    private static String keyValue(KeyValueStore<String, String> store, String key, String value, long time) {
        return Reference.show(put(store, key, value, time)) + rows(store.range("a", key)) + rows(store.reverseRange(key, "b"))
            + rows(store.prefixScan("a", Topologies.TEXT.serializer()));
    }

    private String window(WindowStore<String, String> store, String key, String value, long time) {
        store.put(key, value, time);
        long first = Math.max(0, time - 15), last = time + 5;
        return Reference.show(store.fetch(key, time)) + rows(store.fetch(key, first, last)) + rows(store.backwardFetch(key, first, last));
    }

    private String session(SessionStore<String, String> store, String key, String value, long time) {
        long gap = t.settings.get("gap"), start = time, end = time;
        var near = new TreeMap<Long, KeyValue<Windowed<String>, String>>();
        try (var found = store.findSessions(key, time - gap, time + gap)) {
            found.forEachRemaining(s -> near.put(s.key.window().start(), s));
        }
        for (var s : near.values()) {
            start = Math.min(start, s.key.window().start());
            end = Math.max(end, s.key.window().end());
            store.remove(s.key);
        }
        store.put(new Windowed<>(key, new SessionWindow(start, end)), Reference.show(value));
        return rows(near.values().iterator(), Windowing::show) + Reference.show(store.fetchSession(key, start, end));
    }

    private String versioned(VersionedKeyValueStore<String, String> store, String key, String value, long time) {
        boolean stored = store.put(key, value, time) != VersionedKeyValueStore.PUT_RETURN_CODE_NOT_PUT;
        return stored + show(store.get(key)) + show(store.get(key, Math.max(0, time - t.settings.get("back"))));
    }

    private static String show(VersionedRecord<String> r) {
        return r == null ? "{}" : "{" + r.value() + "@" + r.timestamp() + "}";
    }

    private static <K> String rows(KeyValueIterator<K, String> rows) {
        try (rows) {
            return rows(rows, String::valueOf);
        }
    }

    private static <K> String rows(Iterator<KeyValue<K, String>> rows, Function<K, String> show) {
        var text = new StringJoiner(",", "{", "}");
        rows.forEachRemaining(row -> text.add(show.apply(row.key) + "=" + row.value));
        return text.toString();
    }
}
