//go:build linux

package whole

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/tailmoor/tailmoor/bench/internal/harness"
	"github.com/tailmoor/tailmoor/test/netns"
)

// The ports of the origins, which the files in conf repeat.
const (
	// nginx serves bodies as files.
	filesPort, filesTLSPort = 8080, 8443
	// The harness itself takes uploads there, and echoes streams and datagrams.
	goOriginPort = 8081
)

// received is the answer to an upload that was right.
const received = "received"

const upgradeFields = "Connection: Upgrade\r\nUpgrade: websocket\r\n"

func (w *world) startOrigins(on *netns.Namespace, name string) {
	w.awaitPort(w.startNginx(on, "origin.conf", name, false), on, filesPort)

	mux := http.NewServeMux()
	mux.HandleFunc("POST /upload/{name}", takeUpload)
	mux.HandleFunc("POST /echo", echoStream)
	mux.HandleFunc("GET /upgrade", echoUpgraded)
	server := &http.Server{Handler: mux, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := harness.Must(on.Listen("tcp", fmt.Sprint(":", goOriginPort)))
	go func() { _ = server.Serve(listener) }() // It ends with the Close below.
	w.TB.Cleanup(func() { server.Close() })

	if on == w.hub {
		datagrams := harness.Must(on.ListenPacket("udp", fmt.Sprint(hubAddress, ":", goOriginPort)))
		go echoDatagrams(datagrams)
		w.TB.Cleanup(func() { datagrams.Close() })
	}
}

func takeUpload(w http.ResponseWriter, r *http.Request) {
	if err := expect(r.Body, bodies[r.PathValue("name")]); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprint(w, received)
}

// expect reads r to its end, and fails unless that is want.
func expect(r io.Reader, want []byte) error {
	buf := make([]byte, min(len(want)+1, 256<<10))
	for {
		n, err := r.Read(buf)
		rest, right := bytes.CutPrefix(want, buf[:n])
		want = rest
		switch {
		case !right:
			return fmt.Errorf("wrong content, %d bytes before the end", len(want))
		case errors.Is(err, io.EOF) && len(want) == 0:
			return nil
		case err != nil:
			return fmt.Errorf("%d bytes are missing: %w", len(want), err)
		}
	}
}

func echoStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	control := http.NewResponseController(w)
	buf := make([]byte, 4<<10)
	for err := error(nil); err == nil && control.Flush() == nil; {
		var n int
		n, err = r.Body.Read(buf)
		_, _ = w.Write(buf[:n]) // A failure shows in the flush.
	}
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
}

func echoUpgraded(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\n"+upgradeFields+"Sec-WebSocket-Accept: unchecked\r\n\r\n")
	// The wrappers keep io.Copy from taking a pipe for each connection.
	_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, messageSize))
}

func echoDatagrams(conn net.PacketConn) {
	buf := make([]byte, 2<<10)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return
		}
		_, _ = conn.WriteTo(buf[:n], from) // The client misses it.
	}
}
