//go:build servers

package cli

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weirstream/weir/internal/rig"
)

// The module gets the checkout's last commit, as it would from any git host.
func TestStarterAppInAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	root, err := rig.Root(t.Context())
	require.NoError(t, err)
	sh := shell{t: t, dir: t.TempDir()}.with(
		"GIT_CONFIG_GLOBAL="+filepath.Join(t.TempDir(), "gitconfig"), "GIT_ALLOW_PROTOCOL=file", "GOWORK=off", "WEIR_BROKERS=",
		"GOPRIVATE=github.com/weirstream",
	)
	sh.run("git", "config", "--global", "url.file://"+root+".insteadOf", "https://github.com/weirstream/weir")

	sh.weir("new", "shop")
	sh.dir = filepath.Join(sh.dir, "shop")
	sh.run("go", "mod", "tidy")
	commit := shell{t: t}.run("git", "rev-parse", "HEAD")
	require.Contains(t, sh.run("go", "mod", "download", "-json", "github.com/weirstream/weir"), commit[:12])
	sh.run("go", "test")
	printed := sh.run("go", "run", ".")
	require.Contains(t, printed, "home 2\n")
	require.Contains(t, printed, "pricing 1\n")
	require.Contains(t, sh.weir("describe", "--", "go", "run", "."), "topic shop-by-page-repartition")
}
