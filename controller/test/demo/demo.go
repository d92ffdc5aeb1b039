package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/demo/internal/echo"
	"github.com/tailmoor/tailmoor/test/pki"
	"github.com/tailmoor/tailmoor/test/tailnet"
)

// patience bounds each wait for something that takes well under a second on an idle machine.
const patience = 90 * time.Second

// demo is one run. Its fields fill in as run goes, and close undoes as much as was done.
type demo struct {
	options   options
	manifests *manifests
	out       printer

	dir     string // private: state, keys and envelopes
	ca      *pki.CA
	echo    *echo.Service
	tailnet *tailnet.Tailnet

	plan    *plan.Result
	seen    plan.Observed
	members []*member
	device  *device

	// serving owns the SOCKS5 proxy and the DNS relay.
	serving     sync.WaitGroup
	stopServing context.CancelFunc
}

func (d *demo) run(ctx context.Context) error {
	if err := d.clearOutput(); err != nil {
		return err
	}
	d.plan = plan.Plan(d.manifests.objects, plan.Observed{}, time.Now())
	if policy := d.plan.Policy; policy != nil && policy.BaseProblem.Exists() {
		d.out.rejections(d.manifests.rejected)
		return fmt.Errorf("nothing runs without its policy (%s): %s",
			policy.BaseProblem.Reason, policy.BaseProblem.Message)
	}
	for _, step := range []func(context.Context) error{d.startTailnet, d.startMembers, d.converge} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	access, err := d.openAccess(ctx)
	if err != nil {
		return err
	}
	sections := d.checks(access)
	if err := runChecks(ctx, sections); err != nil {
		return err
	}
	rejected := slices.DeleteFunc(slices.Concat(d.manifests.rejected, d.plan.Statuses()), func(v plan.Status) bool {
		return v.Accepted
	})
	failed := d.out.results(sections, rejected)
	if err := d.writeOutput(access); err != nil {
		return err
	}
	if !d.options.once {
		d.out.ready(access)
		return d.expireGrants(ctx)
	}
	if failed+len(rejected) > 0 {
		return fmt.Errorf("%d failed, %d rejected", failed, len(rejected))
	}
	return nil
}

func (d *demo) startTailnet(ctx context.Context) (err error) {
	d.dir, err = os.MkdirTemp("", "tailmoor-demo-")
	if err != nil {
		return err
	}
	d.dir, err = filepath.Abs(d.dir)
	if err != nil {
		return err
	}
	d.ca = pki.NewCA("Tailmoor demo")
	d.echo, err = echo.Start()
	if err != nil {
		return err
	}
	options := tailnet.Options{SplitDNS: map[string][]string{}}
	if d.plan.Policy != nil {
		options.Policy = d.plan.Policy.Document.Text()
	}
	for _, gw := range d.plan.Routers {
		if gw.Workload != nil && len(gw.DNSAddresses) > 0 {
			for _, zone := range zonesOf(gw) {
				options.SplitDNS[zone] = append(options.SplitDNS[zone], gw.DNSAddresses[0].String())
			}
		}
	}
	d.tailnet, err = tailnet.Start(ctx, options)
	if err != nil {
		return err
	}
	d.out.started(d.plan.Tailnet.Name, d.tailnet.Real, slices.Concat(d.manifests.notes, d.warnings()))
	return nil
}

// warnings names what was asked for and has no effect.
func (d *demo) warnings() []string {
	unused := maps.Clone(d.options.backends)
	for _, e := range d.plan.Envelopes() {
		for _, b := range e.Backends {
			delete(unused, backendName(b))
		}
	}
	var warnings []string
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		warnings = append(warnings, fmt.Sprintf("--backend %s has no effect: no ingress that runs has that backend.",
			name))
	}
	if d.plan.Policy != nil && d.plan.Policy.Warning != "" {
		warnings = append(warnings, d.plan.Policy.Warning+".")
	}
	for _, gw := range d.plan.Routers {
		if !gw.Active {
			warnings = append(warnings, title(gw.Ref)+" is suspended, so it does not run; set spec.suspend to false.")
		}
	}
	return warnings
}

func (d *demo) close() error {
	if d.stopServing != nil {
		d.stopServing()
	}
	d.serving.Wait()
	var stopping sync.WaitGroup
	for _, m := range d.members {
		stopping.Go(m.stop)
	}
	stopping.Wait()
	if d.echo != nil {
		d.echo.Close()
	}
	var err error
	if d.tailnet != nil {
		err = d.tailnet.Close()
	}
	return errors.Join(err, os.RemoveAll(d.dir))
}

// finalError marks an error that waiting will not cure.
type finalError struct{ error }

// until calls try until it succeeds, and after limit returns its last error.
func until(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := try(limited)
		if _, final := errors.AsType[finalError](err); err == nil || final {
			return err
		}
		select {
		case <-limited.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}
