package demo

import (
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

const usage = `Usage: go run ./test/demo [-f PATH...] [--backend FROM=TO]... [--out DIR] [--once]

Runs manifests on a tailnet inside this machine, and shows what the user demo@ can reach.

  -f, --filename PATH...     files, folders, or - for standard input (default deploy/examples)
  -R, --recursive            also read the folders inside a folder
  -n, --namespace NAMESPACE  the controller's namespace (default tailnet-system)
      --tailnet NAME         the Tailnet to run, if there are several (default: the first)
      --backend SERVICE.NAMESPACE:PORT=HOST:PORT
                             a real backend in place of the echo service; may be repeated
      --out DIR              write DIR/demo.json and DIR/ca.pem once all is ready
      --once                 exit after the requests: with 1 if any failed or an object is rejected
  -v, --verbose              show the agents' logs

With HEADSCALE_BIN set, that Headscale is the control server in place of the built-in one.
`

type options struct {
	paths     []string
	recursive bool
	namespace string // empty unless given
	tailnet   string
	// backends maps service.namespace:port to host:port.
	backends      map[string]string
	out           string
	once, verbose bool
}

// parseFlags returns pflag.ErrHelp if help was asked for.
func parseFlags(args []string) (options, error) {
	o := options{backends: map[string]string{}}
	flags := pflag.NewFlagSet("demo", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	// The order of paths is that of the objects' ages, so those that follow a -f are taken in as they come.
	taken := 0
	takeArguments := func() {
		o.paths = append(o.paths, flags.Args()[taken:]...)
		taken = flags.NArg()
	}
	flags.FuncP("filename", "f", "", func(path string) error {
		takeArguments()
		o.paths = append(o.paths, path)
		return nil
	})
	flags.Func("backend", "", o.addBackend)
	flags.BoolVarP(&o.recursive, "recursive", "R", false, "")
	flags.StringVarP(&o.namespace, "namespace", "n", "", "")
	flags.StringVar(&o.tailnet, "tailnet", "", "")
	flags.StringVar(&o.out, "out", "", "")
	flags.BoolVar(&o.once, "once", false, "")
	flags.BoolVarP(&o.verbose, "verbose", "v", false, "")
	if err := flags.Parse(withTwoDashes(flags, args)); err != nil {
		return o, err
	}
	takeArguments()
	return o, nil
}

// withTwoDashes lets long flags be written as Go programs take them: -once for --once.
func withTwoDashes(flags *pflag.FlagSet, args []string) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "-") && flags.Lookup(name[1:]) != nil {
			arg = "-" + arg
		}
		out[i] = arg
	}
	return out
}

var servicePort = regexp.MustCompile(`^[a-z0-9-]+\.[a-z0-9-]+:[1-9][0-9]{0,4}$`)

func (o *options) addBackend(text string) error {
	from, to, _ := strings.Cut(text, "=")
	host, port, err := net.SplitHostPort(to)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if !servicePort.MatchString(from) || err != nil || host == "" || portErr != nil || number == 0 {
		return errors.New("want SERVICE.NAMESPACE:PORT=HOST:PORT, such as storefront.shop-dev:8080=127.0.0.1:3000")
	}
	if _, repeated := o.backends[from]; repeated {
		return fmt.Errorf("%s is given twice", from)
	}
	o.backends[from] = to
	return nil
}
