package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"tailscale.com/atomicfile"

	"github.com/tailmoor/tailmoor/agent"
	"github.com/tailmoor/tailmoor/envelope"
)

const podTerminationLog = "/dev/termination-log"

var errNoConfig = usageError{errors.New("--config is required")}

type runFlags struct {
	config, statusAddress, statusAddressFile string
	logFormat, terminationLog, accountDir    string
	logLevel                                 slog.Level
	accessLog                                bool
	drainTimeout                             time.Duration
}

func (c command) run(ctx context.Context, args []string) error {
	var f runFlags
	flags := flag.NewFlagSet("agent", flag.ContinueOnError)
	flags.StringVar(&f.config, "config", "", "the envelope, a JSON or YAML `FILE`")
	flags.StringVar(
		&f.statusAddress,
		"status-address",
		c.defaultStatusAddress(),
		"`HOST:PORT` of /healthz, /readyz, /status and /metrics; port 0 picks a free one, and \"off\" serves none",
	)
	flags.StringVar(
		&f.statusAddressFile,
		"status-address-file",
		"",
		"write the status address to this `FILE` once it is open",
	)
	flags.TextVar(
		&f.logLevel,
		"log-level",
		slog.LevelInfo,
		"`LEVEL`: debug, info, warn or error; debug includes tsnet's own log",
	)
	flags.StringVar(&f.logFormat, "log-format", c.defaultLogFormat(), "`FORMAT`: text or json")
	flags.BoolVar(&f.accessLog, "access-log", false, "log each request and connection to standard output")
	flags.DurationVar(
		&f.drainTimeout,
		"drain-timeout",
		agent.DefaultDrainTimeout,
		"`DURATION` for which work in flight may go on after SIGTERM",
	)
	flags.StringVar(
		&f.terminationLog,
		"termination-log",
		"",
		"write the cause of a failure to this `FILE` (default "+podTerminationLog+", if it exists)",
	)
	flags.StringVar(
		&f.accountDir,
		"service-account-dir",
		"/var/run/secrets/kubernetes.io/serviceaccount",
		"`FOLDER` with the token, ca.crt and namespace for a state Secret",
	)
	switch err := c.parse(flags, args, overview); {
	case err != nil:
		return err
	case f.config == "":
		return errNoConfig
	case f.logFormat != "text" && f.logFormat != "json":
		return usageError{fmt.Errorf("--log-format %q is neither text nor json", f.logFormat)}
	case f.drainTimeout < 0:
		return usageError{errors.New("--drain-timeout must not be negative")}
	}
	err := c.runAgent(ctx, f)
	if err != nil {
		err = errors.Join(err, writeTerminationLog(f.terminationLog, err))
	}
	return err
}

func (c command) runAgent(ctx context.Context, f runFlags) error {
	c.limitCores()
	opts := agent.Options{
		ConfigFile: f.config,
		// To Options, zero means the default.
		DrainTimeout: cmp.Or(f.drainTimeout, time.Nanosecond),
		GovernMemory: true,
		Version:      buildVersion(),
		Pod:          c.pod(f.accountDir),
	}
	level := &slog.HandlerOptions{Level: f.logLevel, ReplaceAttr: hideCredentials}
	opts.Logger = slog.New(slog.NewTextHandler(c.stderr, level))
	opts.AccessLog = slog.New(slog.NewTextHandler(c.stdout, nil))
	if f.logFormat == "json" {
		opts.Logger = slog.New(slog.NewJSONHandler(c.stderr, level))
		opts.AccessLog = slog.New(slog.NewJSONHandler(c.stdout, nil))
	}
	opts.ForceAccessLog = f.accessLog
	// Parts of tsnet write to the standard logger.
	slog.SetDefault(opts.Logger)
	slog.SetLogLoggerLevel(slog.LevelDebug)

	if f.statusAddress != "off" {
		var err error
		opts.StatusListener, err = listenStatus(f.statusAddress, f.statusAddressFile)
		if err != nil {
			return err
		}
	}
	return agent.Run(ctx, opts)
}

func listenStatus(address, addressFile string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--status-address: %w", err)
	}
	if addressFile != "" {
		if err := atomicfile.WriteFile(addressFile, []byte(listener.Addr().String()+"\n"), 0o644); err != nil {
			return nil, errors.Join(fmt.Errorf("--status-address-file: %w", err), listener.Close())
		}
	}
	return listener, nil
}

func (c command) inPod() bool {
	return c.getenv("KUBERNETES_SERVICE_HOST") != "" || c.getenv(envelope.EnvPodUID) != ""
}

// defaultStatusAddress is open to the network only where a kubelet and the
// controller have to get at it.
func (c command) defaultStatusAddress() string {
	host := "127.0.0.1"
	if c.inPod() {
		host = ""
	}
	return net.JoinHostPort(host, strconv.Itoa(envelope.StatusPort))
}

func (c command) defaultLogFormat() string {
	if c.inPod() {
		return "json"
	}
	return "text"
}

func (c command) pod(accountDir string) agent.Pod {
	pod := agent.Pod{UID: c.getenv(envelope.EnvPodUID), ServiceAccountDir: accountDir}
	if host := c.getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		pod.APIServer = "https://" + net.JoinHostPort(host, cmp.Or(c.getenv("KUBERNETES_SERVICE_PORT"), "443"))
	}
	if protocol, ok := c.lookupEnv(envelope.EnvConfigProtocol); ok {
		pod.Markers = &envelope.Markers{
			ConfigProtocol: protocol,
			HTTPConfig:     c.getenv(envelope.EnvHTTPConfig),
			TLSSource:      c.getenv(envelope.EnvTLSSource),
		}
	}
	return pod
}

func writeTerminationLog(path string, cause error) error {
	if path == "" {
		if info, _ := os.Stat(podTerminationLog); info == nil {
			return nil
		}
		path = podTerminationLog
	}
	// The kubelet keeps the last 4 KiB, and the start is what counts.
	message := cause.Error()
	return os.WriteFile(path, []byte(message[:min(len(message), 4000)]), 0o644)
}
