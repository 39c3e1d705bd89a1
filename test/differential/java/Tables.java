import org.apache.kafka.common.utils.Bytes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The topologies of tables_test.go. With the setting history, their tables are versioned. */
final class Tables {
    private final Topologies t;

    Tables(Topologies t) {
        this.t = t;
    }

    boolean build(String name) {
        switch (name.replace("versioned-", "")) {
            case "table" -> Topologies.write(table("left"));
            case "to-table" -> Topologies.write(t.left().mapValues(Functions::letter).toTable(store("rows")));
            case "table-filter" -> Topologies.write(table("left").filter(Functions::notB));
            case "table-map-values" -> Topologies.write(table("left").mapValues(Functions::letter));
            case "table-materialize" -> Topologies.write(table("left").mapValues(Functions::letter, store("rows")).filter(Functions::notB));
            case "table-count" -> Topologies.write(t.left().groupByKey().count(store("counts")));
            case "cogroup" -> Topologies.write(t.left().groupByKey().cogroup(Functions::add)
                .cogroup(t.right().groupByKey(), Functions::subtract).aggregate(() -> ""));
            case "rate-limit" -> Topologies.write(limited());

            case "regroup-count" -> Topologies.write(groups(table("left")).count());
            case "regroup-reduce" -> Topologies.write(groups(table("left"))
                .reduce((sum, v) -> Functions.add(null, v, sum), (sum, v) -> Functions.subtract(null, v, sum)));
            case "regroup-aggregate" -> sum(table("left"));
            case "regroup-rate-limited" -> sum(limited());
            case "regroup-joined" -> sum(table("left").filter(Functions::notB).outerJoin(table("right"), (l, r) -> Reference.show(l) + Reference.show(r)));

            case "join-table" -> t.left().join(table("right"), Functions::pair, joined()).to("out");
            case "left-join-table" -> t.left().leftJoin(table("right"), Functions::pair, joined()).to("out");
            case "join-table-grace" -> t.left().join(table("right"), Functions::pair, joined().withGracePeriod(t.span("grace"))).to("out");
            case "left-join-table-grace" -> t.left().leftJoin(table("right"), Functions::pair, joined().withGracePeriod(t.span("grace"))).to("out");
            case "left-join-derived-table" -> t.left().selectKey((k, v) -> Functions.letter(v))
                .leftJoin(table("right").filter(Functions::notB).mapValues(Functions::letter), Functions::pair).to("out");
            case "join-global" -> t.left().join(t.builder.<String, String>globalTable("right"), (k, v) -> Functions.letter(v), Functions::pair).to("out");
            case "left-join-global" -> t.left().leftJoin(t.builder.<String, String>globalTable("right"), (k, v) -> Functions.letter(v), Functions::pair).to("out");

            case "join-tables" -> Topologies.write(table("left").join(table("right"), Functions::pair));
            case "left-join-tables" -> Topologies.write(table("left").leftJoin(table("right"), Functions::pair));
            case "outer-join-tables" -> Topologies.write(table("left").outerJoin(table("right"), Functions::pair));
            case "join-foreign-key" -> Topologies.write(table("left").join(table("right"), Functions::letter, Functions::pair, Materialized.as("joined")));
            case "left-join-foreign-key" -> Topologies.write(table("left").leftJoin(table("right"), Functions::letter, Functions::pair, Materialized.as("joined")));
            default -> {
                return false;
            }
        }
        return true;
    }

    private <V> Materialized<String, V, KeyValueStore<Bytes, byte[]>> store(String name) {
        return t.settings.containsKey("history") ? Materialized.as(Stores.persistentVersionedKeyValueStore(name, t.span("history"))) : Materialized.as(name);
    }

    private KTable<String, String> table(String topic) {
        return t.builder.table(topic, store(topic));
    }

    private KTable<String, String> limited() {
        return table("left").suppress(Suppressed.untilTimeLimit(t.span("interval"), Suppressed.BufferConfig.unbounded()));
    }

    private static KGroupedTable<String, String> groups(KTable<String, String> table) {
        return table.groupBy((k, v) -> KeyValue.pair(Functions.letter(v), Functions.pair(k, v)));
    }

    private static void sum(KTable<String, String> table) {
        Topologies.write(groups(table).aggregate(() -> "", Functions::add, Functions::subtract));
    }

    private static Joined<String, String, String> joined() {
        return Joined.with(Topologies.TEXT, Topologies.TEXT, Topologies.TEXT, "lookup");
    }
}
