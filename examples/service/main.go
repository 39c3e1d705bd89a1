// Service is a web service that has a Weir app inside. The flags, the logger,
// the signals and the routes are its own.
//
//	curl -d '' localhost:8080/likes/gophers
//	curl localhost:8080/likes/gophers
//
// Without -kafka it runs on a broker of its own.
package main

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/weirstream/weir"
	"github.com/weirstream/weir/embedded"
)

func main() {
	brokers := flag.String("kafka", "", "`addresses` of the brokers, separated by commas")
	address := flag.String("http", "127.0.0.1:8080", "`host:port` to serve at")
	data := flag.String("data", "", "`directory` of local state")
	flag.Parse()
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	if err := run(weir.Config{AppID: "likes", StateDir: *data, Logger: log}, *brokers, *address); err != nil {
		log.Error("the service has failed", "err", err)
		os.Exit(1)
	}
}

func run(cfg weir.Config, brokers, address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if brokers == "" {
		broker, err := embedded.Start(embedded.Options{})
		if err != nil {
			return err
		}
		defer broker.Close()
		if err := broker.CreateTopics(ctx, 3, likes.Name()); err != nil {
			return err
		}
		if cfg.StateDir, err = os.MkdirTemp("", "likes-"); err != nil {
			return err
		}
		defer os.RemoveAll(cfg.StateDir)
		brokers = broker.Addr()
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer listener.Close()
	cfg.Logger.Info("serving", "addr", listener.Addr().String())
	cfg.Brokers, cfg.Advertise = strings.Split(brokers, ","), "http://"+listener.Addr().String()+"/weir"
	return serve(ctx, cfg, listener)
}
