package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("mkimage", flag.ContinueOnError)
	imageName := flags.String("name", "", "the image's `name`: registry/repository:tag")
	version := flags.String("version", "dev", "the `version` in the image's labels")
	command := flags.String("cmd", "", "the default `command`, with spaces between its arguments")
	output := flags.String("o", "", "write the archive to this `file`")
	push := flags.Bool("push", false,
		"push to the name's registry, with the credentials of docker login or podman login")
	unpackTo := flags.String("unpack", "", "write one architecture's files to this `folder`, and make no image")
	if err := flags.Parse(args); err != nil {
		return err
	}
	platforms, err := readPlatforms(flags.Args())
	if err != nil {
		return err
	}
	if *unpackTo != "" {
		if len(platforms) != 1 {
			return errors.New("-unpack takes one architecture")
		}
		return unpack(*unpackTo, platforms[0].files)
	}
	if *output == "" && !*push {
		return errors.New("nothing to do: give -o or -push")
	}
	tag, err := parseName(*imageName, *push)
	if err != nil {
		return err
	}
	index, err := buildIndex(platforms, strings.Fields(*command), *version)
	if err != nil {
		return err
	}
	if *output != "" {
		if err := writeArchive(*output, *imageName, index); err != nil {
			return fmt.Errorf("writing %s: %w", *output, err)
		}
	}
	if *push {
		if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("pushing %s: %w", tag, err)
		}
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s@%s\n", *imageName, digest)
	return nil
}

// parseName insists on a registry, so that a push never falls back on a public one.
func parseName(text string, push bool) (name.Tag, error) {
	registry := ""
	if strings.HasPrefix(text, "localhost/") { // The parser knows a registry only by a dot or a port.
		if push {
			return name.Tag{}, fmt.Errorf("%s names no registry to push to: "+
				"use make push IMAGE=registry/repository:tag", text)
		}
		registry = "localhost"
	}
	tag, err := name.NewTag(text, name.WithDefaultRegistry(registry), name.WithDefaultTag(""))
	if err != nil || tag.RegistryStr() == "" || tag.TagStr() == "" {
		return name.Tag{}, fmt.Errorf("the name %q is not registry/repository:tag, in lower case", text)
	}
	return tag, nil
}
