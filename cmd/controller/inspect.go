package main

import (
	"context"
	"os"

	"github.com/tailmoor/tailmoor/controller"
)

const doctorUsage = `Usage: controller doctor [flags], or kubectl tailmoor [flags]

Shows each Tailnet as a tree, and for each object that is not ready the first broken
link and how to mend it. It only reads. Before an upgrade it also lists who will lose
access, for which it reads the controller's API key and asks Headscale, if it may.

It exits 0 if nothing is broken, 1 if something is, and 2 if it could not look.
`

func doctor(ctx context.Context, args []string) (broken bool, err error) {
	var o controller.DoctorOptions
	flags := newCommandLine(doctorUsage)
	flags.StringVar(&o.Tailnet, "tailnet", "", "show only the Tailnet of this `name`")
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "of namespaced objects, show only those in this `namespace`")
	format := flags.output()
	if err := flags.parse(args); err != nil {
		return false, err
	}
	cluster, err := flags.cluster()
	if err != nil {
		return false, err
	}
	if o.HomeNamespace, _, err = flags.kubeconfig().Namespace(); err != nil {
		return false, err
	}
	o.JSON = *format == "json"
	return controller.Doctor(ctx, cluster, os.Stdout, o)
}

func inventory(ctx context.Context, args []string) error {
	flags := newCommandLine("Usage: controller inventory [flags]\n\nLists each object of the legacy API group, what it owns, and whether it has a twin. It only reads.\n")
	format := flags.output()
	if err := flags.parse(args); err != nil {
		return err
	}
	cluster, err := flags.cluster()
	if err != nil {
		return err
	}
	return controller.Inventory(ctx, cluster, os.Stdout, *format)
}
