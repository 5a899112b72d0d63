package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/web/argo"
)

func createCommand(c *client) *cobra.Command {
	var (
		file, name       string
		upsert, validate bool
	)
	cmd := &cobra.Command{
		Use: "create [APP]", Short: "Create an app from flags, or the apps of a file", Args: arguments(0, 1),
		Example: "  headway app create shop --repo https://git.example.com/shop.git --path deploy --dest-name in-cluster --dest-namespace shop",
	}
	edit := addSpecFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		apps, err := appsToCreate(cmd, file, parseName(cmd, cmp.Or(cmd.Flags().Arg(0), name)))
		if err != nil {
			return err
		}
		query := url.Values{"upsert": {strconv.FormatBool(upsert)}, "validate": {strconv.FormatBool(validate)}}
		for _, app := range apps {
			if err := edit.apply(app); err != nil {
				return err
			}
			if err := c.do(cmd.Context(), request{method: http.MethodPost, path: appsPath, query: query, body: app}); err != nil {
				return fmt.Errorf("%s: %w", app.Name, err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Saved %s.\n", app.Name)
		}
		return nil
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "YAML or JSON file of Applications, or - for standard input")
	cmd.Flags().StringVar(&name, "name", "", "name of the app, in place of the argument")
	cmd.Flags().BoolVar(&upsert, "upsert", false, "update an app of that name if it differs")
	cmd.Flags().BoolVar(&validate, "validate", true, "check the source, the destination and the project first")
	return cmd
}

func appsToCreate(cmd *cobra.Command, file string, name appName) ([]*api.Application, error) {
	apps := []*api.Application{{}}
	if file != "" {
		input, err := openInput(cmd, file)
		if err != nil {
			return nil, err
		}
		defer input.Close()
		if apps, err = readApps(input); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
	}
	for _, app := range apps {
		if name.name != "" && (app.Name != "" && app.Name != name.name || len(apps) > 1) {
			return nil, fmt.Errorf("%s does not hold just the app %s: leave the name out", file, name.name)
		}
		if app.Name, app.Namespace = cmp.Or(app.Name, name.name), cmp.Or(name.namespace, app.Namespace); app.Name == "" {
			return nil, errors.New("the app needs a name")
		}
	}
	return apps, nil
}

func readApps(input io.Reader) ([]*api.Application, error) {
	file, err := io.ReadAll(input)
	if err != nil {
		return nil, err
	}
	apps, err := api.ReadApplications(file)
	if err == nil && len(apps) == 0 {
		return nil, errors.New("it holds no Application")
	}
	for _, app := range apps {
		app.Operation = nil // An exported app may have one, and it is not the caller's to set.
	}
	return apps, err
}

func setCommand(c *client) *cobra.Command {
	var (
		edit     *specFlags
		validate bool
	)
	cmd := oneApp(c, "set APP", "Change an app's source, parameters, destination or policy", func(cmd *cobra.Command, name appName) error {
		if !edit.given() {
			return errors.New("no flag says what to change; see headway app set --help")
		}
		app, err := c.app(cmd.Context(), name)
		if err != nil {
			return err
		}
		// A patch leaves alone whatever someone else changes meanwhile.
		patch, err := patchFor(app, edit.apply)
		if err != nil {
			return err
		}
		query := url.Values{"validate": {strconv.FormatBool(validate)}}
		if err := c.do(cmd.Context(), name.request(http.MethodPatch, "", query, argo.PatchRequest{Patch: string(patch), PatchType: "merge"})); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Saved %s.\n", name)
		return nil
	})
	edit = addSpecFlags(cmd)
	cmd.Flags().BoolVar(&validate, "validate", true, "check the source, the destination and the project first")
	return cmd
}

func patchFor(app *api.Application, edit func(*api.Application) error) ([]byte, error) {
	before, err := json.Marshal(app)
	if err != nil {
		return nil, err
	}
	if err := edit(app); err != nil {
		return nil, err
	}
	after, err := json.Marshal(app)
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(before, after)
}
