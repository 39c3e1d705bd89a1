import java.time.Duration;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.StateStore;

/** The topologies of windows_test.go. */
final class Windowing {
    private final Topologies t;

    Windowing(Topologies t) {
        this.t = t;
    }

    /** The topologies of chains_test.go that have windows. */
    private boolean chain(String name) {
        switch (name) {
            case "chain-join-repartition-window" -> write(aggregate(t.left().join(t.right(), (String l, String r) -> l + r, within())
                .groupBy((k, v) -> Functions.letter(v)).windowedBy(fixed()), "aggregate"), "");
            case "chain-self-join" -> {
                var in = t.left();
                in.join(in, Functions::pair, within()).to("out");
            }
            case "chain-window-regroup" -> regroup(aggregate(grouped().windowedBy(fixed()), "aggregate"));
            case "chain-session-regroup" -> regroup(aggregate(grouped().windowedBy(sessions()), "aggregate"));
            default -> {
                return false;
            }
        }
        return true;
    }

    private static void regroup(KTable<Windowed<String>, ?> table) {
        Topologies.write(table.groupBy((w, sum) -> KeyValue.pair(w.key(), "(" + sum + ")"), Grouped.with(Topologies.TEXT, Topologies.TEXT))
            .aggregate(() -> "", Functions::add, Functions::subtract));
    }

    boolean build(String name) {
        String[] words = name.split("-", 3);
        String emit = words.length > 2 ? words[2] : "";
        var strategy = emit.equals("on-close") ? EmitStrategy.onWindowClose() : EmitStrategy.onWindowUpdate();
        switch (words[0]) {
            case "tumbling" -> write(aggregate(grouped().windowedBy(fixed()).emitStrategy(strategy), words[1]), emit);
            case "hopping" -> {
                var windows = fixed().advanceBy(Duration.ofMillis(Math.min(t.settings.get("advance"), t.settings.get("size"))));
                write(aggregate(grouped().windowedBy(windows).emitStrategy(strategy), words[1]), emit);
            }
            case "sliding" -> {
                var windows = SlidingWindows.ofTimeDifferenceAndGrace(t.span("size"), t.span("grace"));
                write(aggregate(grouped().windowedBy(windows).emitStrategy(strategy), words[1]), emit);
            }
            case "session" -> write(aggregate(grouped().windowedBy(sessions()).emitStrategy(strategy), words[1]), emit);
            case "streams" -> {
                switch (words[1]) {
                    case "inner" -> t.left().join(t.right(), Functions::pair, within()).to("out");
                    case "left" -> t.left().leftJoin(t.right(), Functions::pair, within()).to("out");
                    default -> t.left().outerJoin(t.right(), Functions::pair, within()).to("out");
                }
            }
            default -> {
                return chain(name);
            }
        }
        return true;
    }

    private SessionWindows sessions() {
        return SessionWindows.ofInactivityGapAndGrace(t.span("gap"), t.span("grace"));
    }

    private KGroupedStream<String, String> grouped() {
        return t.left().groupByKey(Grouped.with(Topologies.TEXT, Topologies.TEXT));
    }

    private TimeWindows fixed() {
        return TimeWindows.ofSizeAndGrace(t.span("size"), t.span("grace"));
    }

    private JoinWindows within() {
        if (t.settings.containsKey("within")) {
            return JoinWindows.ofTimeDifferenceAndGrace(t.span("within"), t.span("grace"));
        }
        return JoinWindows.ofTimeDifferenceAndGrace(Duration.ofHours(1), t.span("grace")).before(t.span("before")).after(t.span("after"));
    }

    private <V, S extends StateStore> Materialized<String, V, S> store() {
        return Materialized.<String, V, S>as("windows").withRetention(t.span("retention"));
    }

    private KTable<Windowed<String>, ?> aggregate(TimeWindowedKStream<String, String> s, String how) {
        return switch (how) {
            case "count" -> s.count(store());
            case "reduce" -> s.reduce(Functions::combine, store());
            default -> s.aggregate(() -> "", Functions::add, store());
        };
    }

    private KTable<Windowed<String>, ?> aggregate(SessionWindowedKStream<String, String> s, String how) {
        return switch (how) {
            case "count" -> s.count(store());
            case "reduce" -> s.reduce(Functions::combine, store());
            default -> s.aggregate(() -> "", Functions::add, Functions::mergeSums, store());
        };
    }

    private static void write(KTable<Windowed<String>, ?> table, String emit) {
        if (emit.equals("suppressed")) {
            table = table.suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()));
        }
        table.toStream().map((w, v) -> KeyValue.pair(show(w), v == null ? null : v.toString())).to("out");
    }

    static String show(Windowed<String> w) {
        return w.key() + "[" + w.window().start() + "," + w.window().end() + "]";
    }
}
