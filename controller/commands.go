package controller

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor"
	"github.com/tailmoor/tailmoor/controller/internal/cli/inventory"
	"github.com/tailmoor/tailmoor/controller/internal/cli/render"
)

// Render is `controller render`, with the arguments after that word. It returns
// the exit status.
func Render(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	return render.Main(args, stdin, stdout, stderr)
}

// Inventory is `controller inventory`. The format is text or json.
func Inventory(ctx context.Context, cluster *rest.Config, w io.Writer, format string) error {
	return inventory.Run(ctx, cluster, w, inventory.Format(format))
}

// DoctorOptions say what [Doctor] looks at.
type DoctorOptions = doctor.Options

// Doctor is `controller doctor`. It returns whether something is broken.
func Doctor(ctx context.Context, cluster *rest.Config, w io.Writer, options DoctorOptions) (broken bool, err error) {
	return doctor.Run(ctx, cluster, w, options)
}

// ParseResources reads Settings.AgentResources from JSON or YAML, and checks them.
func ParseResources(text string) (*corev1.ResourceRequirements, error) {
	return render.ParseResources(text)
}
