package meta

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weirstream/weir/internal/kafka"
	"github.com/weirstream/weir/internal/record"
)

// The keys of the meta topic. Others are skipped.
const (
	ManifestKey  = "topology"
	openedPrefix = "opened/"
)

// OpenedKey is the key of the note that an input partition has had an offset.
func OpenedKey(p record.Partition) string {
	return openedPrefix + p.Topic + "/" + strconv.Itoa(int(p.Index))
}

// Notes is the content of an app's meta topic, which has one partition.
type Notes struct {
	Manifest *Manifest // nil before the app's first run
	// Opened has the input partitions that have had an offset, each with the
	// number of partitions that its topic had when the app first read it.
	Opened map[record.Partition]int32
}

type note struct {
	Version    int       `json:"version"`
	Partitions int32     `json:"partitions,omitempty"`
	Manifest   *Manifest `json:"topology,omitempty"`
}

func (n note) appendTo(log *record.Log, topic *record.Topic, key string) {
	n.Version = version
	value, _ := json.Marshal(n) // numbers and strings only
	log.Append(topic, 0, time.Now().UnixMilli(), []byte(key), value, nil)
}

// NoteOpened adds the note for an entry of [Notes.Opened] to log.
func NoteOpened(log *record.Log, topic *record.Topic, p record.Partition, partitions int32) {
	note{Partitions: partitions}.appendTo(log, topic, OpenedKey(p))
}

// NoteManifest adds the note for m to log.
func NoteManifest(log *record.Log, topic *record.Topic, m *Manifest) {
	note{Manifest: m}.appendTo(log, topic, ManifestKey)
}

// Add takes in the next record of the meta topic.
func (n *Notes) Add(key, value []byte) error {
	place, opened := strings.CutPrefix(string(key), openedPrefix)
	if !opened && place != ManifestKey {
		return nil
	}
	var body note
	if value != nil {
		if err := json.Unmarshal(value, &body); err != nil {
			return fmt.Errorf("note %q is damaged: %w", key, err)
		}
		if err := checkVersion(fmt.Sprintf("note %q", key), body.Version); err != nil {
			return err
		}
	}
	if !opened {
		n.Manifest = body.Manifest
		return nil
	}
	topic, number, _ := strings.Cut(place, "/")
	index, err := strconv.ParseInt(number, 10, 32)
	if err != nil {
		return fmt.Errorf("note %q names no partition: %w", key, err)
	}
	if n.Opened == nil {
		n.Opened = map[record.Partition]int32{}
	}
	if p := (record.Partition{Topic: topic, Index: int32(index)}); value == nil {
		delete(n.Opened, p)
	} else {
		n.Opened[p] = body.Partitions
	}
	return nil
}

// ReadNotes reads the meta topic as far as it is stable.
func ReadNotes(ctx context.Context, c *kafka.Cluster, topic *record.Topic) (notes Notes, err error) {
	part := record.Partition{Topic: topic.Name}
	ends, err := c.Offsets(ctx, kafka.Stable, part)
	if err != nil || ends[part] == 0 {
		return notes, err
	}
	starts, err := c.Offsets(ctx, kafka.Start, part)
	if err != nil {
		return notes, err
	}
	fetcher := kafka.NewFetcher(c, 8<<20)
	defer fetcher.Close()
	news := make(chan struct{}, 1)
	reader := fetcher.Read(topic, 0, starts[part], func() {
		select {
		case news <- struct{}{}:
		default:
		}
	})
	defer reader.Close()
	for {
		for r := reader.Peek(); r != nil; r = reader.Peek() {
			if err := notes.Add(r.Key, r.Value); err != nil {
				return notes, fmt.Errorf("topic %q: %w", topic.Name, err)
			}
			reader.Pop()
		}
		if err := reader.Err(); err != nil || reader.Position() >= ends[part] && reader.Peek() == nil {
			return notes, err
		}
		if reader.Peek() != nil {
			continue
		}
		select {
		case <-news:
		case <-ctx.Done():
			return notes, context.Cause(ctx)
		}
	}
}
