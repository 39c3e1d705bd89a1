import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.*;

/** The topologies, under the names that they have in Go. */
final class Topologies {
    static final Serde<String> TEXT = Serdes.String();

    final StreamsBuilder builder;
    final Map<String, Long> settings;
    final boolean inMemory;

    Topologies(StreamsBuilder builder, Map<String, Long> settings, boolean inMemory) {
        this.builder = builder;
        this.settings = settings;
        this.inMemory = inMemory;
    }

    void build(String name) {
        switch (name) {
            case "filter" -> left().peek((k, v) -> { }).filter(Functions::notB).to("out");
            case "map-values" -> left().mapValues(Functions::letter).to("out");
            case "map" -> left().map((k, v) -> KeyValue.pair(v, k)).to("out");
            case "flat-map-values" -> left().flatMapValues((k, v) -> Functions.letter(v) == null ? List.of() : Arrays.asList(v, k)).to("out");
            case "flat-map" -> left().flatMap((k, v) -> k == null ? List.of() : List.of(KeyValue.pair(k, v), KeyValue.pair(v, k))).to("out");
            case "select-key-repartition", "repartition-null-keys" -> left().selectKey((k, v) -> Functions.letter(v)).repartition().to("out");
            case "branch-merge" -> {
                var branches = left().split(Named.as("is-")).branch(Functions::notB, Branched.as("kept")).defaultBranch(Branched.as("rest"));
                branches.get("is-kept").merge(branches.get("is-rest").mapValues(Functions::letter)).merge(right()).to("out");
            }
            case "time-from" -> builder.stream("left", Consumed.with((r, time) -> Functions.pair((String) r.key(), (String) r.value()).length())).to("out");

            case "count" -> write(left().groupByKey().count());
            case "reduce" -> write(left().groupByKey().reduce(Functions::combine));
            case "aggregate" -> write(left().groupByKey().aggregate(() -> "", Functions::addOrClear));
            case "group-by" -> write(left().groupBy((k, v) -> Functions.letter(v)).aggregate(() -> "", Functions::add));
            default -> {
                if (!(Formats.build(this, name) || new Tables(this).build(name) || new Windowing(this).build(name) || new Processors(this).build(name))) {
                    throw new IllegalArgumentException("no topology is named " + name);
                }
            }
        }
    }

    KStream<String, String> left() {
        return builder.stream("left");
    }

    KStream<String, String> right() {
        return builder.stream("right");
    }

    Duration span(String name) {
        return Duration.ofMillis(settings.get(name));
    }

    static void write(KTable<String, ?> table) {
        table.toStream().mapValues(v -> v == null ? null : v.toString()).to("out");
    }
}
