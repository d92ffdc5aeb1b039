package controller

import (
	"context"
	"io"

	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/internal/inventory"
	"github.com/tailmoor/tailmoor/controller/internal/render"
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
