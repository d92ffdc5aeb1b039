package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// The file names under which kubectl looks for the plugin `kubectl tailmoor`, and for its completions.
const (
	pluginFile    = "kubectl-tailmoor"
	completerFile = "kubectl_complete-tailmoor"
)

// A Program builds the tree of commands of one executable: it is [Controller] or [Plugin].
type Program func(version string) *cobra.Command

// errUsage marks a mistake in the command line. Its exit status is 2.
var errUsage = errors.New("see --help")

// An exitError ends the program with a status of its own. If err is nil, the command has already said why.
type exitError struct {
	status int
	err    error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit status %d", e.status)
	}
	return e.err.Error()
}

// Main runs a program with this process's arguments and streams, and returns its exit status.
func Main(program Program, version string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	return execute(ctx, program, buildVersion(version), os.Args, streams)
}

// execute runs the command line argv, which begins with the executable's path. Under one of the names that kubectl
// looks for, either program is the plugin.
func execute(ctx context.Context, program Program, version string, argv []string, s genericiooptions.IOStreams) int {
	args := argv[1:]
	switch filepath.Base(argv[0]) {
	case pluginFile:
		program = Plugin
	case completerFile:
		program = Plugin
		args = completionRequest(args)
	}
	if len(args) > 0 && args[0] == "--version" {
		args = []string{"version"}
	}

	root := program(version)
	root.SetArgs(args)
	root.SetIn(s.In)
	root.SetOut(s.Out)
	root.SetErr(s.ErrOut)
	addCompletionCommand(root)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	status := 1
	if errors.Is(err, errUsage) {
		status = 2
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		status = exit.status
		err = exit.err
	}
	if err != nil {
		fmt.Fprintf(s.ErrOut, "%s: %v\n", root.DisplayName(), err)
	}
	return status
}

// buildVersion falls back on the module's version, which is all that `go install` records.
func buildVersion(linked string) string {
	if info, ok := debug.ReadBuildInfo(); ok && linked == "dev" && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return linked
}
