//go:build servers

package console

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// session is a headless Chromium, driven by the W3C WebDriver protocol. A client
// library would be in the module graph of everyone who imports Weir.
type session struct {
	t   *testing.T
	url string
}

type object = map[string]any

func newSession(t *testing.T) *session {
	cmd := exec.Command("chromedriver", "--port=0")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start(), "this test needs Chromium and chromedriver")
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	s, started := &session{t: t}, regexp.MustCompile(`started successfully on port (\d+)`)
	for lines := bufio.NewScanner(out); s.url == ""; {
		require.True(t, lines.Scan(), "chromedriver has ended")
		if port := started.FindStringSubmatch(lines.Text()); port != nil {
			s.url = "http://127.0.0.1:" + port[1] + "/session"
		}
	}
	args := []string{
		"--headless", "--hide-scrollbars", "--disable-gpu", "--disable-dev-shm-usage", "--disable-background-networking", "--disable-component-update",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // or it does not start
	}
	s.url += "/" + send[struct{ SessionID string }](s, "POST", "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"args": args}, "goog:loggingPrefs": object{"browser": "ALL"}, "unhandledPromptBehavior": "ignore",
	}}}).SessionID
	t.Cleanup(func() { send[any](s, "DELETE", "", object{}) })
	return s
}

func send[T any](s *session, method, path string, params object) T {
	s.t.Helper()
	body, err := json.Marshal(params)
	require.NoError(s.t, err)
	req, err := http.NewRequest(method, s.url+path, bytes.NewReader(body))
	require.NoError(s.t, err)
	res, err := (&http.Client{Timeout: 3 * time.Minute}).Do(req)
	require.NoError(s.t, err)
	defer res.Body.Close()
	body, err = io.ReadAll(res.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, res.StatusCode, "%s %v: %.500s", path, params, body)
	var answer struct{ Value T }
	require.NoError(s.t, json.Unmarshal(body, &answer))
	return answer.Value
}

// eval returns the value of an expression, in which the argument is arg.
func eval[T any](s *session, expression, arg string) T {
	s.t.Helper()
	return send[T](s, "POST", "/execute/sync", object{"script": "const [arg] = arguments; return " + expression, "args": []string{arg}})
}

// devtools sends a command of Chromium's own protocol.
func devtools[T any](s *session, command string, params object) T {
	s.t.Helper()
	return send[T](s, "POST", "/goog/cdp/execute", object{"cmd": command, "params": params})
}

// act clicks, clears or types into the first element that matches.
func (s *session) act(selector, action string, params object) {
	s.t.Helper()
	for _, id := range send[map[string]string](s, "POST", "/element", object{"using": "css selector", "value": selector}) {
		send[any](s, "POST", "/element/"+id+"/"+action, params)
	}
}
