package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tailmoor/tailmoor/controller/api/v1alpha1"
	"github.com/tailmoor/tailmoor/controller/internal/translator"
)

// Print checks the server and the key, and writes the objects to out in place of making them. What it has to say
// goes to notes.
func Print(ctx context.Context, o Options, out, notes io.Writer) error {
	o = o.tidy()
	text, found, err := prepare(ctx, o)
	if err != nil {
		return err
	}
	r := report{findings: found, tailnet: o.tailnet()}
	r.writeFindings(notes)
	fmt.Fprint(notes, "\nNothing was made. The Secret has the API key in clear text: encrypt it before a commit.\n")
	_, err = out.Write(text)
	return err
}

// Init checks the server and the key, makes the objects, and waits for so long for the controller's first look.
func Init(ctx context.Context, cluster client.Client, o Options, timeout time.Duration, out io.Writer) error {
	o = o.tidy()
	_, found, err := prepare(ctx, o)
	if err != nil {
		return err
	}
	tailnet, err := wantedTailnet(ctx, cluster, o)
	if err != nil {
		return err
	}
	r := report{findings: found, tailnet: tailnet}
	r.writeFindings(out)
	fmt.Fprintln(out)
	for _, object := range o.referenced(tailnet.Spec) {
		if err := merge(ctx, cluster, object, out); err != nil {
			return err
		}
	}
	if err := save(ctx, cluster, tailnet, out); err != nil {
		return err
	}
	if err := awaitController(ctx, cluster, o, timeout, out); err != nil {
		return err
	}
	r.class = classOf(ctx, cluster, o.Name)
	r.writeNextSteps(out)
	return nil
}

func prepare(ctx context.Context, o Options) (manifests []byte, found findings, err error) {
	if err := o.check(); err != nil {
		return nil, found, err
	}
	manifests, err = o.manifests()
	if err != nil {
		return nil, found, err
	}
	found, err = ask(ctx, o)
	return manifests, found, err
}

// wantedTailnet adds to a Tailnet that exists, and takes nothing from it.
func wantedTailnet(ctx context.Context, cluster client.Reader, o Options) (*v1alpha1.Tailnet, error) {
	wanted := o.tailnet()
	live := &v1alpha1.Tailnet{}
	switch err := cluster.Get(ctx, client.ObjectKey{Name: o.Name}, live); {
	case apierrors.IsNotFound(err):
		return wanted, nil
	case err != nil:
		return nil, explain(err)
	case live.DeletionTimestamp != nil:
		return nil, fmt.Errorf("the Tailnet %s is being deleted; wait until it has gone", o.Name)
	case strings.TrimRight(live.Spec.Server, "/") != o.Server:
		return nil, fmt.Errorf("the Tailnet %s is for %s; choose another name", o.Name, live.Spec.Server)
	}
	spec := &live.Spec
	spec.CAConfigMapRef = cmp.Or(spec.CAConfigMapRef, wanted.Spec.CAConfigMapRef)
	spec.DNS.MagicDNSDomain = cmp.Or(o.MagicDNSDomain, spec.DNS.MagicDNSDomain)
	for _, namespace := range o.TrustedNamespaces {
		if !slices.Contains(spec.TrustedNamespaces, namespace) {
			spec.TrustedNamespaces = append(spec.TrustedNamespaces, namespace)
		}
	}
	return live, nil
}

// explain knows the error of a cluster that lacks the CRDs.
func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("this cluster has no kind Tailnet; install Tailmoor first, or choose another --context")
	}
	return err
}

// merge creates an object, or sets its entries in the one that exists.
func merge(ctx context.Context, cluster client.Client, object client.Object, out io.Writer) error {
	name := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind) + "/" + object.GetName()
	done := "created"
	err := cluster.Create(ctx, object)
	if apierrors.IsAlreadyExists(err) {
		done = "configured"
		err = cluster.Patch(ctx, object, client.Merge)
	}
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no namespace %s; name the controller's with --namespace", object.GetNamespace())
	} else if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s %s in %s\n", name, done, object.GetNamespace())
	return nil
}

func save(ctx context.Context, cluster client.Client, tailnet *v1alpha1.Tailnet, out io.Writer) error {
	if tailnet.UID == "" {
		if err := cluster.Create(ctx, tailnet); err != nil {
			return err
		}
		fmt.Fprintf(out, "tailnet/%s created\n", tailnet.Name)
		return nil
	}
	// The controller writes the status all the time, so this must not depend on the version.
	patch := &v1alpha1.Tailnet{ObjectMeta: metav1.ObjectMeta{Name: tailnet.Name}, Spec: tailnet.Spec}
	if err := cluster.Patch(ctx, patch, client.Merge); err != nil {
		return err
	}
	fmt.Fprintf(out, "tailnet/%s configured\n", tailnet.Name)
	return nil
}

// classOf names an IngressClass of the Tailnet, or returns "" if none can be seen.
func classOf(ctx context.Context, cluster client.Reader, tailnet string) string {
	var classes networkingv1.IngressClassList
	_ = cluster.List(ctx, &classes) // The advice is then to make one.
	for _, class := range classes.Items {
		if p := class.Spec.Parameters; class.Spec.Controller == translator.Class && p != nil && p.Name == tailnet {
			return class.Name
		}
	}
	return ""
}
