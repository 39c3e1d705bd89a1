//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirstream/weir/bench/nexmark"
	"github.com/weirstream/weir/internal/testkit/kafkatest"
	"github.com/weirstream/weir/internal/testkit/rig"
	"github.com/weirstream/weir/internal/testkit/rig/orders"
)

// A trial runs one contender once and returns its figures.
type trial struct {
	name      string
	workloads []string
	profile   profile
	standbys  int
	run       func(context.Context, *job) ([]value, error)
}

func (t trial) String() string { return t.name }

var trials = []trial{
	{name: "throughput", workloads: []string{"map", "orders", "orders-large", "wordcount", "window", "join"}, profile: forThroughput, run: throughput},
	{name: "latency", workloads: []string{"orders", "wordcount"}, profile: forLatency, run: latency},
	{name: "startup", workloads: []string{"orders"}, profile: forLatency, run: startup},
	{name: "failover", workloads: []string{"orders"}, profile: forRecovery, standbys: 1, run: failover},
	{name: "memory", workloads: []string{"wide", "dense", "dense-gzip", "dense-lz4", "dense-snappy", "dense-zstd"}, run: memory},
	{name: "rescale", workloads: []string{"orders-large"}, profile: forThroughput, run: rescale},
	{name: "backup", workloads: []string{"orders-large"}, profile: forThroughput, run: backUp},
	{name: "nexmark", workloads: strings.Split(names(nexmarkWorkloads()), ","), run: runNexmark},
	{name: "catching-up", workloads: []string{"rekey", "rekey-short", "rekey-grace"}, run: catchingUp},
	{name: "awaited", workloads: []string{"requests"}, profile: forLatency, run: awaited},
	{name: "callers", workloads: []string{"requests"}, run: callers},
	{name: "live", workloads: []string{"rekey-live"}, run: live},
}

// series is all runs of one trial of one workload, and the input that they share.
type series struct {
	lab      *lab
	workload workload
	table    string
	backlog  *input
	expected *nexmark.Checker // of a query; it has seen no output
}

func (s *series) close() { s.lab.deleteTopics(s.lab.prefix) }

// job is one app: its topics and its instances.
type job struct {
	*series
	trial
	contender contender
	app       orders.App
	cold      time.Duration // how much longer than others it takes to reach its pace
	command   []string
	instances []*rig.Instance
	stopped   func(cause error) // ends the run
}

func (s *series) run(ctx context.Context, t trial, c contender) ([]value, error) {
	ctx, cancel := context.WithTimeout(ctx, *patience)
	defer cancel()
	ctx, stopped := context.WithCancelCause(ctx)
	defer stopped(nil)

	j, err := s.newJob(ctx, t, c)
	if err != nil {
		return nil, err
	}
	j.stopped = stopped
	values, err := t.run(ctx, j)
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = fmt.Errorf("%w: %w", cause, err)
	}
	for _, in := range j.instances {
		in.Kill()
		if err != nil {
			err = fmt.Errorf("%w\n%s:\n%s", err, in, in.Log().Tail(25))
		}
	}
	os.RemoveAll(filepath.Join(s.lab.dir, j.app.ID))
	s.lab.deleteTopics(j.app.ID)
	return values, err
}

func (s *series) newJob(ctx context.Context, t trial, c contender) (j *job, err error) {
	if s.workload.program == "join" && s.table == "" {
		table := s.lab.name()
		if err := kafkatest.CreateTopic(ctx, s.lab.client, table, s.workload.partitions(), "cleanup.policy=compact"); err != nil {
			return nil, err
		}
		if err := rig.Fill(ctx, s.lab.opts, *smallKeys, func(i int) *kgo.Record { return customerRow(table, i) }); err != nil {
			return nil, err
		}
		s.table = table
	}
	j = &job{series: s, trial: t, contender: c, app: orders.NewApp(s.lab.name())}
	if c.isStreams() || t.profile == forLatency && !s.lab.warm {
		j.cold = *jitWarmUp
	}
	if j.command, err = c.command(ctx, j); err != nil {
		return nil, err
	}
	for _, topic := range j.app.Topics() {
		if err := kafkatest.CreateTopic(ctx, s.lab.client, topic, s.workload.partitions()); err != nil {
			return nil, err
		}
	}
	return j, nil
}

// start starts another instance.
func (j *job) start() (*rig.Instance, error) {
	in := rig.NewInstance(filepath.Join(j.lab.dir, j.app.ID, fmt.Sprint("instance-", len(j.instances)+1)), slices.Concat(inCgroup(), j.command,
		[]string{"--brokers", j.lab.brokers, "--app-id", j.app.ID, "--input", j.app.Input, "--output", j.app.Output})...)
	j.instances = append(j.instances, in)
	return in, j.launch(in)
}

// inCgroup returns what a command must begin with to run in the control group of -cgroup.
// The process joins it before the program starts, so that all of its memory counts there.
func inCgroup() []string {
	if *cgroup == "" {
		return nil
	}
	return []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, *cgroup}
}

// launch starts an instance's process. If that fails by itself, the run ends.
func (j *job) launch(in *rig.Instance) error {
	if err := in.Start(); err != nil {
		return err
	}
	go func(status func() int, stopped func(error)) {
		if code := status(); code > 0 {
			stopped(fmt.Errorf("%s exited with status %d", in, code))
		}
	}(in.Status(), j.stopped)
	return nil
}

// finish waits for all outputs, stops the app and requires exactly the expected results.
func (j *job) finish(ctx context.Context, in *rig.Instance, out *output, want *digest) error {
	if err := out.await(ctx, want.records); err != nil {
		return err
	}
	if err := in.Terminate(ctx); err != nil {
		return err
	}
	if err := out.ToEnd(ctx); err != nil {
		return err
	}
	return want.equal(out.got)
}

// output reads the app's committed results into a digest.
type output struct {
	*kafkatest.Reader
	got *digest
}

func (j *job) output() (out *output, err error) {
	out = &output{got: newDigest()}
	out.Reader, err = kafkatest.NewReader(j.lab.opts, j.app.Output, func(r *kgo.Record) { out.got.add(r.Key, r.Value) })
	return out, err
}

func (o *output) await(ctx context.Context, records int) error {
	if err := o.Until(ctx, func() bool { return o.got.records >= records }); err != nil {
		return fmt.Errorf("after %d of %d results: %w", o.got.records, records, err)
	}
	return nil
}

// input is a topic and the results that it must cause.
type input struct {
	opts    []kgo.Opt // for its producer
	topic   string
	source  source
	records int
	want    *digest
}

// useBacklog makes the app read the series' input, which is loaded on first use.
func (j *job) useBacklog(ctx context.Context, s shape, records int) error {
	if j.backlog == nil {
		s.began = time.Now().Add(-12 * time.Hour)
		in := &input{topic: j.lab.name(), source: j.workload.source(s), opts: j.workload.dense, want: newDigest()}
		if err := kafkatest.CreateTopic(ctx, j.lab.client, in.topic, j.workload.partitions()); err != nil {
			return err
		}
		if err := in.extend(ctx, j.lab, records); err != nil {
			return err
		}
		j.backlog = in
	}
	j.app.Input = j.backlog.topic
	return nil
}

func (in *input) extend(ctx context.Context, l *lab, records int) error {
	return rig.Fill(ctx, l.opts, records, func(int) *kgo.Record { return in.next(in.want.add) }, in.opts...)
}

func (in *input) next(expect func(key, value []byte)) *kgo.Record {
	r := in.source(in.records, expect)
	r.Topic = in.topic
	in.records++
	return r
}
