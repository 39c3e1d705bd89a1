//go:build servers && linux

package crash

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKcatWritesTheOrdersAndReadsTheReceipts(t *testing.T) {
	d := deploy(t, ordersApp)
	kcat := func(stdin string, args ...string) (lines []string) {
		d.must(func(ctx context.Context) error {
			var stderr strings.Builder
			cmd := exec.CommandContext(ctx, "kcat", append([]string{"-q", "-b", d.kafka.Brokers(), "-K", "|"}, args...)...)
			cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
			out, err := cmd.Output()
			if err != nil {
				return fmt.Errorf("%v: %w: %s", cmd, err, &stderr)
			}
			lines = strings.Split(strings.TrimSpace(string(out)), "\n")
			return nil
		})
		return lines
	}
	read := func(topic, count string) []string {
		return kcat("", "-C", "-t", topic, "-c", count, "-o", "beginning", "-X", "isolation.level=read_committed")
	}

	kcat(`alice|{"id":"o-1","cents":1250}
zoë|{"cents": 99, "id": "o-2"}
alice|not JSON
alice|{"id":"o-3","cents":50}
`, "-P", "-t", d.app.Input)
	n := d.start(d.add())

	require.ElementsMatch(t, []string{
		`alice|{"id":"o-1","orders":1,"total_cents":1250}`,
		`zoë|{"id":"o-2","orders":1,"total_cents":99}`,
		`alice|{"id":"o-3","orders":2,"total_cents":1300}`,
	}, read(d.app.Output, "3"))
	require.Equal(t, []string{"alice|not JSON"}, read(d.app.DeadLetters, "1"))
	d.stop(n)
	_, err := d.checkLogs()
	require.NoError(t, err)
}
