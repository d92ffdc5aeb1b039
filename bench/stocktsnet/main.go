package main

import (
	"context"
	"flag"
	"io"
	"log"
	"net"
	"sync"

	"tailscale.com/net/netns"
	"tailscale.com/tsnet"
)

func main() {
	name := flag.String("hostname", "stock", "the node's name, and the folder of its state")
	listen := flag.String("listen", "", "the address to accept on")
	target := flag.String("target", "", "the address to forward to")
	egress := flag.Bool("egress", false, "listen on the host and dial the tailnet, not the other way round")
	flag.Parse()

	netns.SetEnabled(false)
	server := &tsnet.Server{Hostname: *name, Dir: *name}
	if _, err := server.Up(context.Background()); err != nil {
		log.Fatal(err)
	}
	open := server.Listen
	dial := new(net.Dialer).DialContext
	if *egress {
		open = net.Listen
		dial = server.Dial
	}
	listener, err := open("tcp", *listen)
	for err == nil {
		var front net.Conn
		front, err = listener.Accept()
		if err == nil {
			go forward(front, func() (net.Conn, error) { return dial(context.Background(), "tcp", *target) })
		}
	}
	log.Fatal(err)
}

func forward(front net.Conn, dial func() (net.Conn, error)) {
	defer front.Close()
	back, err := dial()
	if err != nil {
		log.Print(err)
		return
	}
	defer back.Close()
	pass := func(dst, src net.Conn) {
		// The client checks what arrives.
		_, _ = io.Copy(dst, src)
		_ = dst.(interface{ CloseWrite() error }).CloseWrite()
	}
	var wg sync.WaitGroup
	wg.Go(func() { pass(back, front) })
	pass(front, back)
	wg.Wait()
}
