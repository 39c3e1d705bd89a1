import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;
import org.rocksdb.RocksDB;

/** The workloads on Kafka Streams. Any flag with a dot in its name is a Streams setting; the last one wins. */
public class Peer {
  /** One block cache for all stores, of as many bytes as the property block.cache says. */
  public static class SharedCache implements RocksDBConfigSetter {
    static {
      RocksDB.loadLibrary();
    }

    static final Cache CACHE = new LRUCache(Long.getLong("block.cache", 256L << 20));

    public void setConfig(String store, Options options, Map<String, Object> configs) {
      BlockBasedTableConfig table = (BlockBasedTableConfig) options.tableFormatConfig();
      options.setTableFormatConfig(table.setBlockCache(CACHE));
    }

    public void close(String store, Options options) {}
  }

  public static void main(String[] args) {
    Map<String, String> flags = new HashMap<>();
    for (int i = 0; i + 1 < args.length; i += 2) flags.put(args[i].substring(2), args[i + 1]);
    Properties p = new Properties();
    p.put("bootstrap.servers", flags.get("brokers"));
    p.put("application.id", flags.get("app-id"));
    p.put("state.dir", flags.get("state-dir"));
    p.put("processing.guarantee", "exactly_once_v2");
    if (flags.containsKey("static")) p.put("group.instance.id", "i" + flags.get("state-dir").hashCode());
    flags.forEach((name, value) -> {
      if (name.contains(".")) p.put(name, value);
    });

    StreamsBuilder builder = new StreamsBuilder();
    Workloads.build(builder, flags.get("workload"), flags.get("input"), flags.get("table"), flags.get("output"));
    KafkaStreams streams = new KafkaStreams(builder.build(p), p);
    streams.setStateListener((now, before) -> {
      if (now == KafkaStreams.State.ERROR) Runtime.getRuntime().halt(1);
    });
    // A static member stays in the group, so that its restart causes no rebalance.
    CloseOptions close = CloseOptions.timeout(Duration.ofSeconds(60)).withGroupMembershipOperation(
        flags.containsKey("static")
            ? CloseOptions.GroupMembershipOperation.REMAIN_IN_GROUP
            : CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> Runtime.getRuntime().halt(streams.close(close) ? 0 : 1)));
    streams.start();
  }
}
