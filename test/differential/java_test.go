//go:build servers

package differential

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var rocksDB = flag.Bool("rocksdb", false, "give Kafka Streams its default stores, which are many times slower than those in memory")

// java compiles the programs and returns the command that runs one.
func java(t *testing.T, args ...string) *exec.Cmd {
	script := exec.CommandContext(t.Context(), "../../scripts/kafka", "classpath")
	script.Stderr = os.Stderr
	jars, err := script.Output()
	require.NoError(t, err)
	classes := t.TempDir()
	path := classes + string(os.PathListSeparator) + strings.TrimSpace(string(jars))
	sources, err := filepath.Glob("java/*.java")
	require.NoError(t, err)
	log, err := exec.CommandContext(t.Context(), "javac", append([]string{"-proc:none", "-encoding", "UTF-8", "-cp", path, "-d", classes}, sources...)...).CombinedOutput()
	require.NoError(t, err, "%s", log)

	options := []string{"-Xmx1g", "-Xmn256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp", path}
	cmd := exec.Command("java", append(options, args...)...)
	cmd.Stderr = os.Stderr
	return cmd
}

// kafkaStreams is java/Reference.java, running.
type kafkaStreams struct {
	mu  sync.Mutex
	in  io.Writer
	out *bufio.Scanner
}

func startKafkaStreams(t *testing.T) *kafkaStreams {
	stores := "memory"
	if *rocksDB {
		stores = "rocksdb"
	}
	cmd := java(t, "Reference", t.TempDir(), stores)
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		require.NoError(t, in.Close())
		require.NoError(t, cmd.Wait())
	})
	return &kafkaStreams{in: in, out: bufio.NewScanner(out)}
}

// run returns the scripts with Kafka Streams' results.
func (k *kafkaStreams) run(t *testing.T, scripts []script) []script {
	k.mu.Lock()
	defer k.mu.Unlock()
	_, err := fmt.Fprintln(k.in, join(scripts)+"end")
	require.NoError(t, err)
	var answer strings.Builder
	for k.out.Scan() && k.out.Text() != "end" {
		fmt.Fprintln(&answer, k.out.Text())
	}
	done, err := parseScripts(answer.String())
	require.NoError(t, err)
	require.Len(t, done, len(scripts), "Java has stopped")
	return done
}

func join(scripts []script) string {
	texts := make([]string, len(scripts))
	for i, s := range scripts {
		texts[i] = s.String()
	}
	return strings.Join(texts, "\n")
}
