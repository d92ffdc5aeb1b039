package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/tailmoor/tailmoor/test/cluster/echo"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "backend:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if slices.Equal(os.Args[1:], []string{"pause"}) {
		<-ctx.Done()
		return nil
	}
	name, err := os.Hostname()
	if err != nil {
		return err
	}
	server, err := echo.Start(name, "", new(net.Dialer).DialContext)
	if err != nil {
		return err
	}
	<-ctx.Done()
	return server.Close()
}
