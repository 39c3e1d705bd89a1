package weir

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// listenFlags say where Main serves the endpoint.
type listenFlags struct{ address string }

func (f *listenFlags) register(fs *flag.FlagSet, cfg *Config) {
	fs.StringVar(&f.address, "listen", "127.0.0.1:0", "`host:port` of the endpoint; port 0 picks one, and the log says which")
	fs.StringVar(&cfg.Advertise, "advertise", cfg.Advertise, "`URL` at which other instances reach the endpoint (default: from --listen)")
	fs.Func("token", "bearer `token` that queries need; prefer WEIR_TOKEN", func(s string) error {
		cfg.Token = s
		return nil
	})
}

type endpoint struct {
	listener net.Listener
	server   http.Server
	log      *slog.Logger
}

// open listens, and fills in cfg.Advertise.
func (f *listenFlags) open(cfg *Config) (*endpoint, error) {
	listener, err := net.Listen("tcp", f.address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && cfg.Token == "" {
		_ = listener.Close()
		return nil, usageError{errors.New("--listen is not a loopback address, so the endpoint needs --token")}
	}
	if cfg.Advertise == "" {
		cfg.Advertise = "http://" + listener.Addr().String()
	}
	return &endpoint{listener: listener, log: cfg.Logger}, nil
}

func (e *endpoint) serve(app *App) {
	e.server.Handler, e.server.ReadHeaderTimeout = app.Handler(), 10*time.Second
	e.log.Info("listening", "addr", e.listener.Addr().String())
	go func() { _ = e.server.Serve(e.listener) }()
}

func (e *endpoint) close() {
	_ = e.server.Close()
	_ = e.listener.Close()
}
