package controller

import (
	"context"
	"io"

	"k8s.io/client-go/rest"

	"github.com/tailmoor/tailmoor/controller/internal/cli/doctor"
)

// DoctorOptions say what [Doctor] looks at.
type DoctorOptions = doctor.Options

// Doctor writes the report of `controller doctor`, and returns whether something is broken.
func Doctor(ctx context.Context, cluster *rest.Config, w io.Writer, options DoctorOptions) (broken bool, err error) {
	return doctor.Run(ctx, cluster, w, options)
}
