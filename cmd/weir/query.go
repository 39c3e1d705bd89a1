package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/weirstream/weir/internal/admin"
)

const pageRows = 1000

// endpoint is the query API of an app.
type endpoint struct {
	urls  []string // of its instances, any of which answers
	token string
}

func (c *cli) query() *cobra.Command {
	var address string
	var app endpoint
	var limit uint64
	var windows bool
	cmd := &cobra.Command{
		Use:   "query STORE [KEY]",
		Short: "Read a running app's state",
		Long: `Read a key, a range of keys, or windows from a store of a running app, a row to a line.
It asks the instance at --url, or else finds the instances of --app-id through Kafka.`,
		Example: `  weir query totals alice --app-id orders
  weir query totals --prefix a --url http://127.0.0.1:8080
  weir query hourly shop-1 --windows --from 2026-01-31T08:00:00Z --app-id orders`,
		Args: cobra.RangeArgs(1, 2),
	}
	f := cmd.Flags()
	envString(cmd, &address, "url", "`URL` of an instance's endpoint")
	envString(cmd, &app.token, "token", "the app's bearer `token`; prefer WEIR_TOKEN")
	c.namesApp(cmd)
	f.Uint64VarP(&limit, "limit", "n", 100, "stop after this `number` of rows; 0 is all")
	f.BoolVar(&windows, "windows", false, "read a window or session store; --from and --to imply it")
	passed := map[string]string{ // to the API, as they are
		"prefix": "only keys that begin with this `text`", "first": "first `key` of the range", "last": "last `key` of the range",
		"from": "windows from this `time`, as 2026-01-31T08:00:00Z", "to": "windows up to this `time`",
		"as-of": "read a versioned store as of this `time`", "partition": "ask only the partition with this `number`",
		"at-least": "wait until the state reflects `TOPIC:PARTITION:OFFSET`",
	}
	for name, usage := range passed {
		f.String(name, "", usage)
	}
	for name, usage := range map[string]string{"backward": "last row first", "standby": "accept a standby's copy, which may be behind", "raw": "keys and values as base64 of their bytes"} {
		f.Bool(name, false, usage)
		passed[name] = usage
	}
	cmd.RunE = c.connected(func(ctx context.Context, s *session, args []string) (err error) {
		params := url.Values{}
		for name := range passed {
			if f.Changed(name) {
				params.Set(strings.ReplaceAll(name, "-", "_"), f.Lookup(name).Value.String())
			}
		}
		if app.urls, err = c.locate(ctx, s, address); err != nil {
			return err
		}
		path := "/v1/stores/" + url.PathEscape(args[0])
		switch windows = windows || params.Has("from") || params.Has("to"); {
		case windows:
			path += "/windows"
		case len(args) == 1:
			path += "/range"
		default:
			var row json.RawMessage
			if err := get(ctx, &app, path+"/keys/"+url.PathEscape(args[1]), params, &row); err != nil {
				return err
			}
			return c.printRow(s.out, row)
		}
		if len(args) == 2 {
			path += "/" + url.PathEscape(args[1])
		}
		return c.pages(ctx, s, &app, path, params, limit)
	})
	return c.connects(cmd)
}

func (c *cli) locate(ctx context.Context, s *session, address string) (urls []string, err error) {
	if address != "" {
		if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil {
			return nil, invalid("--url: write it as http://host:port, with no user")
		}
		return []string{strings.TrimSuffix(address, "/")}, nil
	} else if c.app.ID == "" {
		return nil, invalid("name the app with --app-id, or one of its instances with --url")
	}
	instances, group, err := s.Instances(ctx, c.app)
	for err == nil && len(instances) > 0 && !group.Stable() && ctx.Err() == nil { // they say where they are once it has rebalanced
		time.Sleep(100 * time.Millisecond)
		instances, group, err = s.Instances(ctx, c.app)
	}
	for _, i := range instances {
		if i.URL != "" {
			urls = append(urls, i.URL)
		}
	}
	if err == nil && len(urls) == 0 {
		err = admin.Errorf(errUnreachable, "no running instance of app %q advertises an endpoint: see `weir status`", c.app.ID)
	}
	return urls, err
}

func (c *cli) pages(ctx context.Context, s *session, app *endpoint, path string, params url.Values, limit uint64) error {
	for left := cmp.Or(limit, 1<<63); ; {
		var page struct {
			Rows []json.RawMessage
			Next string
		}
		params.Set("limit", strconv.FormatUint(min(left, pageRows), 10))
		if err := get(ctx, app, path, params, &page); err != nil {
			return err
		}
		for _, row := range page.Rows {
			if err := c.printRow(s.out, row); err != nil {
				return err
			}
		}
		if left -= min(uint64(len(page.Rows)), left); page.Next == "" || left == 0 {
			if page.Next != "" && !c.json {
				fmt.Fprintln(c.stderr, "There are more rows; --limit 0 shows all.")
			}
			return nil
		}
		params.Set("after", page.Next)
	}
}

func (c *cli) printRow(w io.Writer, doc json.RawMessage) error {
	if c.json {
		return writeJSON(w, doc)
	}
	var row struct {
		Key, Value json.RawMessage
		Start, End string
	}
	if err := json.Unmarshal(doc, &row); err != nil {
		return err
	}
	key := string(row.Key)
	_ = json.Unmarshal(row.Key, &key) // a string loses its quotes, and anything else stays
	cells := []string{printable(key)}
	if row.Start != "" {
		cells = append(cells, printable(row.Start), printable(row.End))
	}
	_, err := fmt.Fprintln(w, strings.Join(append(cells, printable(string(row.Value))), "\t"))
	return err
}

// get tries the instances in turn for as long as they are away or unready.
func get[T any](ctx context.Context, app *endpoint, path string, params url.Values, into *T) error {
	var last error
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.MaxInterval = 50*time.Millisecond, time.Second
	body, err := backoff.Retry(ctx, func() ([]byte, error) {
		body, err := app.try(ctx, path+"?"+params.Encode())
		if err != nil && ctx.Err() == nil {
			last, app.urls = err, append(app.urls[1:], app.urls[0])
		}
		return body, err
	}, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil {
		return admin.Errorf(errUnreachable, "no answer from the app: %w", cmp.Or(last, err))
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("%s is not the endpoint of a Weir app: %w", app.urls[0], err)
	}
	return nil
}

func (app *endpoint) try(ctx context.Context, target string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, app.urls[0]+target, nil)
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	if app.token != "" {
		req.Header.Set("Authorization", "Bearer "+app.token)
	}
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(io.LimitReader(res.Body, 256<<20))
	if err != nil || res.StatusCode == http.StatusOK {
		return body, err
	}
	var failure struct{ Error string }
	if json.Unmarshal(body, &failure) != nil || failure.Error == "" {
		failure.Error = app.urls[0] + " answered " + res.Status
	}
	switch err = errors.New(failure.Error); res.StatusCode {
	case http.StatusServiceUnavailable:
		return nil, err
	case http.StatusNotFound:
		err = admin.Errorf(admin.ErrNotFound, "%w", err)
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		err = invalid("%w", err)
	case http.StatusUnauthorized:
		err = admin.Errorf(errUnreachable, "the app wants its token: set WEIR_TOKEN or --token")
	}
	return nil, backoff.Permanent(err)
}
