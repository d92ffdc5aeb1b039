package main

import (
	"context"
	"fmt"
	"io"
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

// read connects once, sends nothing, and prints what it gets.
func read(address string) error {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(os.Stdout, conn)
	return err
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if slices.Equal(os.Args[1:], []string{"pause"}) {
		<-ctx.Done()
		return nil
	}
	if len(os.Args) == 3 && os.Args[1] == "read" {
		return read(os.Args[2])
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
