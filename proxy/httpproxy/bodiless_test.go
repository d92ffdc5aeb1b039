package httpproxy_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// cannedH2Backend answers each request with fields, given as names and values, and then
// body. Unlike Go's server, it corrects nothing.
func cannedH2Backend(t *testing.T, body string, fields ...string) string {
	return tcpBackend(t, func(c *net.TCPConn) {
		if _, err := io.CopyN(io.Discard, c, int64(len(http2.ClientPreface))); err != nil {
			return
		}
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		// A failed write shows in the next read.
		framer := http2.NewFramer(c, c)
		_ = framer.WriteSettings()
		for {
			frame, err := framer.ReadFrame()
			if err != nil {
				return
			}
			switch frame := frame.(type) {
			case *http2.PingFrame:
				_ = framer.WritePing(true, frame.Data)
			case *http2.HeadersFrame:
				block.Reset()
				for i := 0; i < len(fields); i += 2 {
					_ = encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
				}
				_ = framer.WriteHeaders(http2.HeadersFrameParam{
					StreamID: frame.StreamID, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: body == "",
				})
				if body != "" {
					_ = framer.WriteData(frame.StreamID, true, []byte(body))
				}
			}
		}
	})
}

func TestOnlyAnAnswerToHEADHasALengthWithoutABody(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		length string
	}{{"GET", 204, ""}, {"GET", 304, ""}, {"HEAD", 204, ""}, {"HEAD", 304, ""}, {"HEAD", 200, "5"}} {
		plain, _ := cannedBackend(t, fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n", c.status))
		framed := cannedH2Backend(t, "", ":status", strconv.Itoa(c.status), "content-length", "5")
		r := newRig(t, target(hostA, plain), overH2(target(hostB, framed)))
		t.Run(fmt.Sprint(c.method, c.status), func(t *testing.T) {
			overBoth(t, func(t *testing.T, major int) {
				for _, host := range []string{hostA, hostB} {
					resp := start(t, r.client(major), request(t, c.method, host, "/", nil))
					equal(t, host+": status", resp.StatusCode, c.status)
					equal(t, host+": length", resp.Header.Get("Content-Length"), c.length)
					equal(t, host+": body", readAll(t, resp.Body), "")
				}
			})
		})
	}
}

func TestAnInterimResponseHasNoLength(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		address, _ := cannedBackend(t, "HTTP/1.1 103 Early Hints\r\nContent-Length: 5\r\nLink: </a>\r\n\r\n"+emptyOK)
		interim := make(chan string, 1)
		req := request(t, "GET", hostA, "/", nil)
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
				interim <- fmt.Sprint(status, header)
				return nil
			},
		}))
		equal(t, "status", start(t, newRig(t, target(hostA, address)).client(major), req).StatusCode, 200)
		equal(t, "interim", receive(t, "the interim response", interim), "103 map[Link:[</a>]]")
	})
}

func TestTheLateBodyOfA204IsNeverTakenForAResponse(t *testing.T) {
	const forged = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nforged"
	for _, framing := range []string{fmt.Sprint("Content-Length: ", len(forged)), "Transfer-Encoding: chunked"} {
		client := newRig(t, target(hostA, tcpBackend(t, func(c *net.TCPConn) {
			r := bufio.NewReader(c)
			readHead(r)
			send(c, "HTTP/1.1 204 No Content\r\n"+framing+"\r\n\r\n")
			readHead(r)
			send(c, forged)
		}))).client(1)
		expectGet(t, client, hostA, 204, "")
		expectGet(t, client, hostA, 204, "")
	}
}

func TestAnHTTP2BackendsUnusableLengthIsNotPassedOn(t *testing.T) {
	overBoth(t, func(t *testing.T, major int) {
		address := cannedH2Backend(t, "whole", ":status", "200", "content-length", "2", "content-length", "5")
		expectGet(t, newRig(t, overH2(target(hostA, address))).client(major), hostA, 200, "whole")
	})
}
