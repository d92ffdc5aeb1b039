package agent

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/tailmoor/tailmoor/agent/internal/role"
	"github.com/tailmoor/tailmoor/agent/internal/watch"
	"github.com/tailmoor/tailmoor/envelope"
)

// picky refuses every envelope but one.
type picky struct {
	role.Role
	good    *envelope.Envelope
	err     error
	refused int
}

func (p *picky) Apply(e *envelope.Envelope, _ role.Files) error {
	if e == p.good {
		return nil
	}
	p.refused++
	return p.err
}

// outdated returns an agent whose role has its config, and whose file has another.
func outdated(t *testing.T, refusal error) (a *agent, r *picky, reload func()) {
	content, err := envelope.Encode(envelope.Envelope{
		Node: envelope.Node{
			Server:      "https://control.example.test",
			AuthKeyFile: "key",
			Hostname:    "egress",
			Ephemeral:   true,
		},
		Egress: &envelope.Egress{
			Targets: []envelope.EgressTarget{{Name: "db", Address: "db", Port: 5432, Listen: "127.0.0.1:5432"}},
		},
	})
	path := filepath.Join(t.TempDir(), "envelope.json")
	cfg, parsing := parseConfig(path, content, nil)
	if err := errors.Join(err, parsing, os.WriteFile(path, append(content, ' '), 0o600)); err != nil {
		t.Fatal(err)
	}
	a = &agent{config: cfg, logger: slog.New(slog.DiscardHandler)}
	r = &picky{good: cfg.envelope, err: refusal}
	if err := a.applyFirst(r); err != nil {
		t.Fatal(err)
	}
	watcher := watch.New(pollInterval, a.logger)
	t.Cleanup(func() { watcher.Close() })
	return a, r, func() { a.reload(watcher) }
}

func TestOnlyAHarmlessRefusalIsTriedAgain(t *testing.T) {
	busy := errors.New("busy")
	for refusal, want := range map[error]int{busy: 2, &role.DisruptedError{Cause: busy}: 1} {
		a, r, reload := outdated(t, refusal)
		a.serving = &serving{role: r}
		reload()
		reload()
		if r.refused != want || a.rejected.Error != "busy" {
			t.Errorf("%T: %d attempts, want %d; the status is %+v", refusal, r.refused, want, a.rejected)
		}
	}
}

func TestANewRoleFallsBackToTheLastGoodEnvelope(t *testing.T) {
	a, r, reload := outdated(t, errors.New("busy"))
	reload()
	if err := a.applyFirst(r); err != nil || a.config.envelope != r.good || a.rejected.Error != "busy" {
		t.Errorf("got %v; the status is %+v", err, a.rejected)
	}
}
