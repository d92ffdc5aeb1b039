package model_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/tailmoor/tailmoor/controller"
	"github.com/tailmoor/tailmoor/controller/internal/plan"
	"github.com/tailmoor/tailmoor/controller/test/chart"
	"github.com/tailmoor/tailmoor/controller/test/fixture"
)

// envAccount makes the test binary a controller with these credentials. In a
// process of its own, its time and memory are apart from the stand-ins'.
const envAccount = "TAILMOOR_MEASURED_ACCOUNT"

type account struct {
	Host              string
	CA, Cert, KeyData []byte
}

// usage is what a measured controller has done since it was last asked.
type usage struct {
	CPU time.Duration
	// Heap is what is live now, and Mapped the most that the runtime has held for the process.
	Heap, Mapped uint64
	// Reads and Writes count the requests to Kubernetes, by path.
	Reads, Writes map[string]int
	// Reconciles counts the reconciliations, by "controller name".
	Reconciles map[string]int
}

func total(counts map[string]int) (sum int) {
	for _, count := range counts {
		sum += count
	}
	return sum
}

// startMeasured runs a controller until the test ends, and returns a function that asks for its usage.
func (w world) startMeasured() func() usage {
	w.T.Helper()
	config, err := w.Server.ServiceAccountConfig(fixture.Namespace, chart.Controller)
	w.Must(err)
	credentials, err := json.Marshal(account{
		Host:    config.Host,
		CA:      config.CAData,
		Cert:    config.CertData,
		KeyData: config.KeyData,
	})
	w.Must(err)
	self, err := os.Executable()
	w.Must(err)
	// It collects garbage as the shipped program does, and not as seldom as the API server here.
	child := exec.Command(self)
	child.Env = append(os.Environ(), envAccount+"="+string(credentials), "GOGC=100")
	child.Stderr = os.Stderr
	questions, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	w.Must(errors.Join(inErr, outErr, child.Start()))
	w.T.Cleanup(func() {
		if err := errors.Join(questions.Close(), child.Wait()); err != nil {
			w.T.Errorf("the measured controller failed: %v", err)
		}
	})
	answers := json.NewDecoder(out)
	return func() (u usage) {
		w.T.Helper()
		_, err := io.WriteString(questions, "\n")
		w.Must(errors.Join(err, answers.Decode(&u)))
		return u
	}
}

// runMeasured answers each line of its input with its usage, and ends with the input.
func runMeasured(credentials string) error {
	var a account
	if err := json.Unmarshal([]byte(credentials), &a); err != nil {
		return err
	}
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if path := os.Getenv("CONTROLLER_CPU_PROFILE"); path != "" {
		file, err := os.Create(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	m := &meter{}
	m.take()
	config := &rest.Config{
		Host:            a.Host,
		TLSClientConfig: rest.TLSClientConfig{CAData: a.CA, CertData: a.Cert, KeyData: a.KeyData},
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return meteredTransport{m, next} })
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
			_ = json.NewEncoder(os.Stdout).Encode(m.take())
		}
	}()
	return controller.Run(ctx, config, controller.Options{
		Settings:     plan.Settings{Namespace: fixture.Namespace, AgentImage: fixture.AgentImage},
		PollInterval: fixture.PollInterval, Logger: slog.New(meteredLog{meter: m}),
	})
}

type meter struct {
	mu      sync.Mutex
	usage   usage
	cpuThen time.Duration
}

// take returns the usage and starts anew. The collection that it forces is charged to neither period.
func (m *meter) take() usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.usage
	u.CPU = cpuTime() - m.cpuThen
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	u.Heap = memory.HeapAlloc + memory.StackInuse
	u.Mapped = memory.Sys
	m.usage = usage{Reads: map[string]int{}, Writes: map[string]int{}, Reconciles: map[string]int{}}
	m.cpuThen = cpuTime()
	return u
}

func cpuTime() time.Duration {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used)
	return time.Duration(used.Utime.Nano() + used.Stime.Nano())
}

type meteredTransport struct {
	*meter
	next http.RoundTripper
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.mu.Lock()
	if request.Method == http.MethodGet {
		t.usage.Reads[request.URL.Path]++
	} else {
		t.usage.Writes[request.URL.Path]++
	}
	t.mu.Unlock()
	return t.next.RoundTrip(request)
}

// meteredLog counts the line with which controller-runtime begins each reconciliation.
type meteredLog struct {
	*meter
	controller, name string
}

func (l meteredLog) Enabled(context.Context, slog.Level) bool { return true }
func (l meteredLog) WithGroup(string) slog.Handler            { return l }

func (l meteredLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		switch attr.Key {
		case "controller":
			l.controller = attr.Value.String()
		case "name":
			l.name = attr.Value.String()
		}
	}
	return l
}

func (l meteredLog) Handle(_ context.Context, record slog.Record) error {
	if record.Message == "Reconciling" {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.usage.Reconciles[l.controller+" "+l.name]++
	}
	return nil
}
