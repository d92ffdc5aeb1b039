package demo

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func TestAGrantThatExpiresClosesItsConnection(t *testing.T) {
	t.Parallel()
	p, expiry, closed := connectUnderAGrant(t, 8*time.Second)
	select {
	case at := <-closed:
		if at.Before(expiry) {
			t.Errorf("closed %s before the expiry", expiry.Sub(at))
		}
		t.Log("closed after", at.Sub(expiry))
	case <-time.After(time.Until(expiry) + patience):
		t.Fatal("the backend's connection is still open")
	}
	if err := until(t.Context(), patience, func(context.Context) error {
		if !strings.Contains(p.output(), "TailnetGrant brief has expired") {
			return errors.New("the demo does not tell of the expiry")
		}
		return nil
	}); err != nil {
		t.Error(err)
	}
	_ = p.cmd.Process.Signal(os.Interrupt)
	p.ends(0)
}

func TestAGrantForOneNameOfARouteOpensNoOther(t *testing.T) {
	t.Parallel()
	const exposes = `exposes: [{name: web, mode: http, port: 443, hosts: [a.ts.example.com, b.ts.example.com],
  backend: {service: web, port: 80}}]`
	grant := object("TailnetGrant", "", "visit",
		`tailnetRef: {name: corp}, sources: ["demo@"], target: {hosts: [b.ts.example.com]}`)
	launch(t, corp("Apply")+ingress("web", "admin@", exposes)+grant, "--once").ends(0).says(
		"refused https://a.ts.example.com/ 403 Forbidden", "ok https://b.ts.example.com/ 200 OK",
		"TailnetGrant visit, for b.ts.example.com")
}

// connectUnderAGrant holds a connection open, and tells when its backend sees it end. How long the
// demo takes to start is not known, so a run that comes too late is repeated with a later expiry.
func connectUnderAGrant(t *testing.T, lead time.Duration) (*process, time.Time, <-chan time.Time) {
	t.Helper()
	closed, expiry := make(chan time.Time, 1), time.Now().Add(lead).Truncate(time.Second)
	backend := serve(t, func(conn net.Conn) {
		// The demo's own checks send nothing.
		if n, _ := io.CopyN(conn, conn, 1); n > 0 {
			_, _ = io.Copy(io.Discard, conn)
			closed <- time.Now()
		}
	})
	p := launch(t, corp("Apply")+ingress("db", "admin@", raw)+grant("brief", "db", expiry),
		"--backend", "raw.apps:7="+backend.String()).ready()
	conn, err := p.dial(t.Context(), "tcp", "db.ts.example.com:7")
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, "?")
		_, err = conn.Read(make([]byte, 1))
	}
	if err != nil && time.Now().After(expiry) && lead < time.Minute {
		_ = p.cmd.Process.Signal(os.Interrupt)
		return connectUnderAGrant(t, 3*lead)
	}
	if err != nil {
		t.Fatal("under the grant:", err)
	}
	return p, expiry, closed
}
