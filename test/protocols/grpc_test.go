package protocols

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/tailmoor/tailmoor/envelope"
	"github.com/tailmoor/tailmoor/proxy"
	"github.com/tailmoor/tailmoor/proxy/access"
	"github.com/tailmoor/tailmoor/proxy/httpproxy"
	"github.com/tailmoor/tailmoor/test/pki"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	patience = 40 * time.Second
	host     = "rpc.example.test"
	// large is more than any window on the way.
	large = 1<<20 + 1<<16
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", address)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func payload(size int32) *pb.Payload { return &pb.Payload{Body: make([]byte, size)} }

type service struct {
	pb.UnimplementedTestServiceServer
}

func (service) EmptyCall(ctx context.Context, _ *pb.Empty) (*pb.Empty, error) {
	if err := grpc.SetTrailer(ctx, metadata.Pairs("why-bin", "\x00\xff")); err != nil {
		return nil, err
	}
	return nil, status.Error(codes.NotFound, "no café")
}

func (service) UnaryCall(ctx context.Context, req *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	logins := metadata.ValueFromIncomingContext(ctx, "tailscale-user-login")
	return &pb.SimpleResponse{Payload: req.Payload}, grpc.SetTrailer(ctx, metadata.MD{"logins": logins})
}

func (service) StreamingOutputCall(
	req *pb.StreamingOutputCallRequest,
	stream pb.TestService_StreamingOutputCallServer,
) error {
	for _, response := range req.ResponseParameters {
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: payload(response.Size)}); err != nil {
			return err
		}
	}
	return status.Error(codes.OutOfRange, "no more")
}

func (service) StreamingInputCall(stream pb.TestService_StreamingInputCallServer) error {
	for total := 0; ; {
		req, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(&pb.StreamingInputCallResponse{AggregatedPayloadSize: int32(total)})
		} else if err != nil {
			return err
		}
		total += len(req.Payload.Body)
	}
}

func (service) FullDuplexCall(stream pb.TestService_FullDuplexCallServer) error {
	for {
		req, err := stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case req.Payload == nil:
			return status.Error(codes.InvalidArgument, "no payload")
		}
		if err := stream.Send(&pb.StreamingOutputCallResponse{Payload: req.Payload}); err != nil {
			return err
		}
	}
}

// rpc is a gRPC client whose calls pass through a proxy.
type rpc struct {
	pb.TestServiceClient
	ctx    context.Context
	revoke func()
}

func newRPC(t *testing.T, secured bool) rpc {
	ca := pki.NewCA("test")
	back := listen(t, "127.0.0.1:0")
	front := listen(t, "127.0.0.1:0")
	leaf := ca.Issue(host)
	backend := envelope.Backend{Address: back.Addr().String(), HTTP2: true}
	var options []grpc.ServerOption
	if secured {
		backend.TLS = &envelope.BackendTLS{ServerName: host, CAFile: "ca.pem"}
		options = append(options, grpc.Creds(credentials.NewServerTLSFromCert(&leaf.TLS)))
	}
	server := grpc.NewServer(options...)
	pb.RegisterTestServiceServer(server, service{})
	go func() { _ = server.Serve(back) }()
	t.Cleanup(server.Stop)

	var (
		cert   httpproxy.Certificate
		caller atomic.Pointer[access.Caller]
	)
	check(t, cert.Update(proxy.File{Content: leaf.CertPEM}, proxy.File{Content: leaf.KeyPEM}, nil))
	caller.Store(access.NewCaller(access.Identity{Login: "user@example.test"}, []string{"rpc"}))
	web := httpproxy.NewServer(httpproxy.Options{Identify: func(netip.Addr) *access.Caller { return caller.Load() }})
	short := envelope.Envelope{Targets: []envelope.Target{
		{Name: "rpc", Mode: envelope.ModeHTTP, Port: 443, Backend: backend, Restricted: true, IdentityHeaders: true},
	}}
	web.Update(httpproxy.Config{
		Envelope:     new(short.LongForm()),
		Certificates: map[string]*httpproxy.Certificate{envelope.ShortFormCertificate: &cert},
		Bundles:      map[string]proxy.File{"ca.pem": {Content: ca.PEM()}},
	})
	go func() { _ = web.Serve(front, 443) }()
	t.Cleanup(func() { _ = web.Shutdown(t.Context()) })

	conn, err := grpc.NewClient("passthrough:///"+front.Addr().String(), grpc.WithNoProxy(), grpc.WithAuthority(host),
		grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: ca.Pool()})))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return rpc{pb.NewTestServiceClient(conn), ctx, func() {
		caller.Store(nil)
		web.Recheck()
	}}
}

func TestGRPC(t *testing.T) {
	for protocol, secured := range map[string]bool{"h2c": false, "h2": true} {
		t.Run(protocol, func(t *testing.T) {
			c := newRPC(t, secured)
			t.Run("unary", c.unary)
			t.Run("server streaming", c.serverStreaming)
			t.Run("client streaming", c.clientStreaming)
			t.Run("both streaming", c.bothStreaming)
			t.Run("an error with no body", c.errorWithNoBody)
			t.Run("an error while the client sends", c.earlyError)
			t.Run("revocation", c.revocation)
		})
	}
}

func expectCode(t *testing.T, err error, want codes.Code) {
	t.Helper()
	if status.Code(err) != want {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func (c rpc) unary(t *testing.T) {
	var trailer metadata.MD
	ctx := metadata.AppendToOutgoingContext(c.ctx, "tailscale-user-login", "root")
	resp, err := c.UnaryCall(ctx, &pb.SimpleRequest{Payload: payload(large)}, grpc.Trailer(&trailer))
	check(t, err)
	if len(resp.Payload.Body) != large || !slices.Equal(trailer["logins"], []string{"user@example.test"}) {
		t.Errorf("got %d bytes and the trailer %v", len(resp.Payload.Body), trailer)
	}
}

func (c rpc) serverStreaming(t *testing.T) {
	wanted := []*pb.ResponseParameters{{Size: 1}, {Size: large}, {Size: 3}}
	stream, err := c.StreamingOutputCall(c.ctx, &pb.StreamingOutputCallRequest{ResponseParameters: wanted})
	check(t, err)
	for _, want := range wanted {
		resp, err := stream.Recv()
		check(t, err)
		if got := len(resp.Payload.Body); got != int(want.Size) {
			t.Errorf("got %d bytes, want %d", got, want.Size)
		}
	}
	_, err = stream.Recv()
	expectCode(t, err, codes.OutOfRange)
}

func (c rpc) clientStreaming(t *testing.T) {
	stream, err := c.StreamingInputCall(c.ctx)
	check(t, err)
	for _, size := range []int32{1, large, 3} {
		check(t, stream.Send(&pb.StreamingInputCallRequest{Payload: payload(size)}))
	}
	resp, err := stream.CloseAndRecv()
	check(t, err)
	if resp.AggregatedPayloadSize != large+4 {
		t.Errorf("the server counted %d bytes", resp.AggregatedPayloadSize)
	}
}

// converse waits for each answer before it sends the next message.
func (c rpc) converse(t *testing.T) pb.TestService_FullDuplexCallClient {
	stream, err := c.FullDuplexCall(c.ctx)
	check(t, err)
	for _, size := range []int32{1, 100_000, 3} {
		check(t, stream.Send(&pb.StreamingOutputCallRequest{Payload: payload(size)}))
		resp, err := stream.Recv()
		check(t, err)
		if got := len(resp.Payload.Body); got != int(size) {
			t.Errorf("got %d bytes, want %d", got, size)
		}
	}
	return stream
}

func (c rpc) bothStreaming(t *testing.T) {
	stream := c.converse(t)
	check(t, stream.CloseSend())
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v", err)
	}
}

func (c rpc) errorWithNoBody(t *testing.T) {
	var trailer metadata.MD
	_, err := c.EmptyCall(c.ctx, &pb.Empty{}, grpc.Trailer(&trailer))
	expectCode(t, err, codes.NotFound)
	if status.Convert(err).Message() != "no café" || !slices.Equal(trailer["why-bin"], []string{"\x00\xff"}) ||
		trailer["content-length"] != nil {
		t.Errorf("got %v with the trailer %q", err, trailer)
	}
}

func (c rpc) earlyError(t *testing.T) {
	silent, err := c.FullDuplexCall(c.ctx)
	check(t, err)
	for _, stream := range []pb.TestService_FullDuplexCallClient{silent, c.converse(t)} {
		check(t, stream.Send(&pb.StreamingOutputCallRequest{}))
		_, err = stream.Recv()
		expectCode(t, err, codes.InvalidArgument)
	}
}

func (c rpc) revocation(t *testing.T) {
	stream := c.converse(t)
	c.revoke()
	_, err := stream.Recv()
	expectCode(t, err, codes.Internal)
	_, err = c.UnaryCall(c.ctx, &pb.SimpleRequest{})
	expectCode(t, err, codes.PermissionDenied)
}
