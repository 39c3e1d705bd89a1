package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// lifeEnv holds a life as JSON, and makes the program that consumer.
	lifeEnv     = "INCIDENTS_LIFE"
	crashStatus = 137
)

// life is one run of a consumer's process.
type life struct {
	Contender   string
	Broker, Dir string
	Fatal       string // the order in whose call it dies, if any
}

// live consumes until the process crashes or its standard input ends.
func live(spec string) error {
	var l life
	if err := json.Unmarshal([]byte(spec), &l); err != nil {
		return fmt.Errorf("%s: %w", lifeEnv, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		_, _ = io.Copy(io.Discard, os.Stdin) // an error ends it too
	}()
	for _, c := range contenders {
		if c.name == l.Contender {
			return c.consume(ctx, l)
		}
	}
	return fmt.Errorf("%s: there is no consumer %q", lifeEnv, l.Contender)
}

// checkRisk stands for the call to a service, whose log is standard output. For
// the fatal order it is slow, and the process dies with no chance to clean up.
func (l life) checkRisk(order string) {
	fmt.Println(order)
	if order == l.Fatal {
		time.Sleep(500 * time.Millisecond)
		os.Exit(crashStatus)
	}
	time.Sleep(20 * time.Millisecond)
}
