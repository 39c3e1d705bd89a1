//go:build servers

package observe_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// promtool returns an error with the tool's output if it objects.
func promtool(t *testing.T, stdin string, args ...string) error {
	_, err := exec.LookPath("promtool")
	require.NoError(t, err, "this test needs promtool, which comes with Prometheus")
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	require.NoError(t, promtool(t, "", "check", "rules", "../../deploy/alerts.yml"))
	require.NoError(t, promtool(t, "", "test", "rules", "../../deploy/alerts_test.yml"))
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	check := func(queries ...string) error {
		rules, variables := "groups:\n- name: dashboard\n  rules:\n", strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h")
		for i, query := range queries {
			rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, variables.Replace(query))
		}
		file := filepath.Join(t.TempDir(), "rules.yml")
		require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
		return promtool(t, "", "check", "rules", file)
	}
	require.NoError(t, check(dashboardQueries(t)...))
	assert.ErrorContains(t, check("rate(weir_commits_total)"), "expected type range vector")
}
