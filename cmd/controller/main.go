package main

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

	"github.com/spf13/pflag"

	"github.com/tailmoor/tailmoor/controller"
)

// version is set by the linker.
var version = "dev"

const usage = `Usage:
  controller [flags]                     run the controller
  controller doctor [-o json]            say what is not ready, and how to mend it
  controller render -f PATH... [-o json] show the plan for manifests, with no cluster
  controller inventory [-o json]         list the objects of the legacy API group
  controller version

Each command has its own --help. Under the name kubectl-tailmoor this program is
the plugin "kubectl tailmoor", whose default command is doctor.
`

// plugin is the name under which kubectl looks for "kubectl tailmoor".
const plugin = "kubectl-tailmoor"

// errUsage marks a mistake in the command line.
var errUsage = errors.New("see --help")

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := dispatch(ctx, filepath.Base(os.Args[0]), os.Args[1:])
	stop()
	os.Exit(status)
}

func dispatch(ctx context.Context, program string, args []string) int {
	name, command := "controller", ""
	if program == plugin {
		name, command = "kubectl tailmoor", "doctor"
	}
	if len(args) > 0 && (!strings.HasPrefix(args[0], "-") || args[0] == "--version") {
		command, args = args[0], args[1:]
	}
	var err error
	failure := 1
	switch command {
	case "":
		err = run(ctx, args)
	case "doctor":
		var broken bool
		if broken, err = doctor(ctx, args); broken && err == nil {
			return 1
		}
		failure = 2
	case "render":
		return controller.Render(args, os.Stdin, os.Stdout, os.Stderr)
	case "inventory":
		err = inventory(ctx, args)
	case "version", "--version":
		fmt.Println(buildVersion())
	case "help":
		fmt.Print(usage)
	default:
		err = fmt.Errorf("there is no command %q; %w", command, errUsage)
	}
	if err == nil || errors.Is(err, pflag.ErrHelp) {
		return 0
	}
	fmt.Fprintln(os.Stderr, name+":", err)
	if errors.Is(err, errUsage) {
		return 2
	}
	return failure
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "dev" && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return version
}
