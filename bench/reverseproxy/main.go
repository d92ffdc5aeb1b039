package main

import (
	"crypto/tls"
	"flag"
	"log"
	"net"

	"github.com/tailmoor/tailmoor/bench/internal/baseline"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8443", "`HOST:PORT` to serve HTTPS on")
	backend := flag.String("backend", "127.0.0.1:8080", "`HOST:PORT` of the origin")
	pemFile := flag.String("pair", "pair.pem", "`FILE` with the certificate and its key")
	flag.Parse()
	pair, err := tls.LoadX509KeyPair(*pemFile, *pemFile)
	if err != nil {
		log.Fatal(err)
	}
	l, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(baseline.Serve(l, pair, *backend, nil))
}
