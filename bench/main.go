//go:build linux

// Bench runs the same work through Weir, Kafka Streams, Flink and a bare franz-go loop
// on one Apache Kafka broker, checks every result, and prints medians and ratios.
// With -release it compares Weir with its release, and with -nexmark it runs
// Nexmark's queries on Weir and Flink. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

var (
	workloadNames  = flag.String("workloads", names(workloads), "what to run")
	trialNames     = flag.String("figures", names(trials), "what to measure")
	contenderNames = flag.String("contenders", names(contenders), "who runs it")
	runs           = flag.Int("runs", 3, "runs of each contender, interleaved; 0 only writes the report")
	quick          = flag.Bool("quick", false, "only check the results of small workloads, in about a minute")
	againstRelease = flag.Bool("release", false, "only compare this build with the release, on windows behind a repartition")
	onlyNexmark    = flag.Bool("nexmark", false, "only run Nexmark's queries, once each on Weir and on Flink")

	nexmarkEvents = flag.Int("events", 1_000_000, "size of Nexmark's backlog")
	nexmarkSeed   = flag.Uint64("seed", 1, "of Nexmark's events")
	flinkWarmUp   = flag.String("flink-warm-up", "q0,q5,q9", "`queries` that Flink runs before any is measured")

	records      = flag.Int("records", 6_000_000, "size of a backlog, in outputs")
	partitions   = flag.Int("partitions", 6, "of each topic")
	smallKeys    = flag.Int("keys", 1000, "keys of all workloads but orders-large, wide and dense")
	largeKeys    = flag.Int("large-keys", 5_000_000, "keys of orders-large")
	largeMemory  = flag.Int("memory", 128, "memory budget of orders-large, wide and dense, in MiB")
	failoverKeys = flag.Int("failover-keys", 1_000_000, "keys of a failover")
	failoverRate = flag.Int("failover-rate", 2000, "records per second during a failover")
	catchUp      = flag.Duration("catch-up", 30*time.Second, "how long a new instance is given to copy the state")
	rate         = flag.Int("rate", 10_000, "records per second at which latency is measured")
	warmUp       = flag.Duration("warm-up", 10*time.Second, "how long a steady load runs before it is measured or disturbed")
	span         = flag.Duration("span", 5*time.Second, "how long latency and idle CPU are measured")
	jitWarmUp    = flag.Duration("jit-warm-up", time.Minute, "how much longer it runs for Kafka Streams' latency and idle CPU, and once for the broker")
	peerCommit   = flag.Duration("peer-commit", 30*time.Millisecond, "Kafka Streams' commit interval for latency; it falls behind if this is too short for the machine")
	patience     = flag.Duration("timeout", 15*time.Minute, "limit of one run")

	brokers    = flag.String("brokers", "", "use these `addresses` and start no broker")
	java       = flag.String("java", "java", "the JVM of Kafka Streams and Flink; a recent one is fairer to them")
	weirFlags  = flag.String("weir-flags", "", "more flags for Weir")
	peerFlags  = flag.String("peer-flags", "", "more flags for Kafka Streams, such as '--num.stream.threads 1'")
	flinkFlags = flag.String("flink-flags", "", "more flags for Flink, such as '--parallelism.default 1'")
	cgroup     = flag.String("cgroup", "", "`directory` of a control group to run each app in, such as one that limits its page cache; not for Flink in Nexmark")
	outDir     = flag.String("out", "bench/results", "`directory` for results.md, results.svg and runs.json")
	merge      = flag.Bool("merge", false, "add to the runs that are in the directory")
	label      = flag.String("label", "", "`text` after each workload's name, to keep merged runs of other sizes apart")
)

// quickFlags come before those of the command line.
const quickFlags = `-runs 1 -records 60000 -large-keys 50000 -memory 16 -failover-keys 10000 -rate 1000 -warm-up 200ms -jit-warm-up 0 -span 500ms
	-timeout 3m -contenders weir,streams,floor -figures throughput,latency`

// releaseFlags come after those, and quickReleaseFlags after these.
const (
	releaseFlags      = `-contenders weir,release -figures catching-up,live -records 1000000 -warm-up 1s -span 8s -timeout 2m`
	quickReleaseFlags = `-workloads rekey,rekey-grace,rekey-live -records 30000 -rate 1000 -warm-up 200ms -span 500ms`
)

// nexmarkFlags likewise come after quickFlags, and quickNexmarkFlags after these.
const (
	nexmarkFlags      = `-contenders weir,flink -figures nexmark -runs 1`
	quickNexmarkFlags = `-events 150000 -flink-warm-up=`
)

// quickPeer is the one job of the peer in a quick run, since it is slow to start.
const quickPeer = "orders, throughput"

func main() {
	flag.Parse()
	_ = flag.CommandLine.Parse(append(presets(), os.Args[1:]...)) // it exits on error
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// presets returns the flags that -quick, -release and -nexmark stand for.
func presets() []string {
	switch {
	case *quick && *againstRelease:
		return strings.Fields(quickFlags + " " + releaseFlags + " " + quickReleaseFlags)
	case *quick && *onlyNexmark:
		return strings.Fields(quickFlags + " " + nexmarkFlags + " " + quickNexmarkFlags)
	case *onlyNexmark:
		return strings.Fields(nexmarkFlags)
	case *quick:
		return strings.Fields(quickFlags)
	case *againstRelease:
		return strings.Fields(releaseFlags)
	}
	return nil
}

func run(ctx context.Context) error {
	ws, wErr := pick(workloads, *workloadNames)
	ts, tErr := pick(trials, *trialNames)
	cs, cErr := pick(contenders, *contenderNames)
	if err := errors.Join(wErr, tErr, cErr); err != nil {
		return err
	}
	if min(*records, *partitions, *smallKeys, *largeKeys, *largeMemory, *failoverKeys, *failoverRate, *nexmarkEvents, *rate) < 1 {
		return errors.New("sizes and rates must be positive")
	}
	r := new(report)
	if *merge {
		if err := r.load(*outDir); err != nil {
			return err
		}
	}
	earlier := len(r.Failures)
	if *runs > 0 {
		l, err := openLab(ctx)
		if err != nil {
			return err
		}
		defer l.close()
		r.Methods = append(r.Methods, l.describe(ctx))
		for _, w := range ws {
			for _, t := range ts {
				if !slices.Contains(t.workloads, w.name) {
					continue
				}
				l.compare(ctx, r, w, t, cs)
				if *quick {
					continue
				}
				// A run that is cut short keeps what it has measured.
				if err := r.save(*outDir); err != nil {
					return err
				}
			}
		}
	}
	var err error
	if !*quick {
		fmt.Print("\n", r.markdown())
		err = r.save(*outDir)
	}
	if failed := len(r.Failures) - earlier; failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d runs failed", failed))
	}
	return errors.Join(err, context.Cause(ctx))
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, item := range all {
		list = append(list, item.String())
	}
	return strings.Join(list, ",")
}

func pick[T fmt.Stringer](all []T, list string) (picked []T, err error) {
	for name := range strings.SplitSeq(list, ",") {
		i := slices.IndexFunc(all, func(item T) bool { return item.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}
