package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
)

type versions struct {
	Plugin     string `json:"plugin"`
	Controller string `json:"controller,omitempty"`
	// Image is the controller's, which a value may have set apart from its version.
	Image string `json:"image,omitempty"`
}

func newVersionCommand(e *env) *cobra.Command {
	var clientOnly bool
	command := &cobra.Command{
		Use:   "version",
		Short: "Print the plugin's version, and the controller's",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			found := versions{Plugin: inspect.Version}
			if !clientOnly {
				err = e.readVersion(command.Context(), &found)
			}
			text := "Plugin:      " + found.Plugin + "\n"
			if found.Image != "" {
				text += "Controller:  " + view.Text(cmp.Or(found.Controller, "unknown")) + "\nImage:       " + view.Text(found.Image) + "\n"
			}
			if err := errors.Join(err, e.print(found, text)); err != nil {
				return failureError{err}
			}
			return nil
		},
	}
	command.Flags().BoolVar(&clientOnly, "client", false, "Ask no cluster")
	return e.withOutputFlag(command)
}

func (e *env) readVersion(ctx context.Context, found *versions) error {
	api, err := e.client()
	if err != nil {
		return err
	}
	switch installed := inspect.ReadController(ctx, api); {
	case !installed.Has(inspect.SourceController):
		return fmt.Errorf("reading the controller: %s", installed.Unread[0].Error)
	case installed.Controller == nil:
		return errors.New("no controller is installed: " + installed.Absence(e.now()))
	default:
		deployment := installed.Controller.Deployment
		found.Controller = inspect.VersionOf(deployment)
		for _, container := range deployment.Spec.Template.Spec.Containers {
			if container.Name == v1alpha1.ComponentController {
				found.Image = container.Image
			}
		}
		return nil
	}
}
