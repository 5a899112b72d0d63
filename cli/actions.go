package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/argo"
)

func actionsCommand(c *client) *cobra.Command {
	return group("actions", "List and run resource actions", listActionsCommand(c), runActionCommand(c))
}

// objectFilter picks objects of an app by argocd's flags.
type objectFilter struct {
	cmd  *cobra.Command
	want model.Ref
}

func filterFlags(cmd *cobra.Command) *objectFilter {
	f := &objectFilter{cmd: cmd}
	cmd.Flags().StringVar(&f.want.Group, "group", "", `API group of the objects; "" is the core group`)
	cmd.Flags().StringVar(&f.want.Kind, "kind", "", "kind of the objects")
	cmd.Flags().StringVar(&f.want.Namespace, "namespace", "", "namespace of the objects")
	cmd.Flags().StringVar(&f.want.Name, "resource-name", "", "name of the object")
	return f
}

// objects returns the app's objects that match and exist. There is at least one.
func (f *objectFilter) objects(ctx context.Context, c *client, name appName) ([]model.Ref, error) {
	app, err := c.app(ctx, name)
	if err != nil {
		return nil, err
	}
	// An empty value of any other flag, as from an unset variable, must not widen the choice to all.
	fits := func(flag, want, got string) bool { return !f.cmd.Flags().Changed(flag) || want == got }
	var refs []model.Ref
	for _, r := range app.Status.Resources {
		if fits("group", f.want.Group, r.Group) && fits("kind", f.want.Kind, r.Kind) && fits("namespace", f.want.Namespace, r.Namespace) &&
			fits("resource-name", f.want.Name, r.Name) && (r.Health == nil || r.Health.Status != api.Missing) {
			refs = append(refs, model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})
		}
	}
	if len(refs) == 0 {
		return nil, fmt.Errorf("no live object of %s matches; see headway app get %[1]s", name)
	}
	return refs, nil
}

// listedAction has the field names of argocd's output.
type listedAction struct {
	Group, Kind, Namespace, Name string
	Action                       model.ResourceAction
	Disabled                     bool
	Params                       []string `json:",omitempty"`
}

func listActionsCommand(c *client) *cobra.Command {
	var filter *objectFilter
	var output *format
	cmd := oneApp(c, "list APP", "List the actions that the app's objects have", func(cmd *cobra.Command, name appName) error {
		refs, err := filter.objects(cmd.Context(), c, name)
		if err != nil {
			return err
		}
		listed, failures := []listedAction{}, []error(nil)
		for _, ref := range refs {
			query := url.Values{"group": {ref.Group}, "kind": {ref.Kind}, "namespace": {ref.Namespace}, "resourceName": {ref.Name}}
			reply, err := call[argo.ActionList](cmd.Context(), c, name.get("/resource/actions", query))
			if err != nil && statusOf(err) == 0 {
				return err
			} else if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", ref, err))
			}
			for _, action := range reply.Actions {
				row := listedAction{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Action: action.Name, Disabled: action.Disabled}
				for _, param := range action.Params {
					row.Params = append(row.Params, param.Name)
				}
				listed = append(listed, row)
			}
		}
		if output.structured() {
			return errors.Join(append(failures, output.print(cmd.OutOrStdout(), listed))...)
		}
		t := newTable(cmd.OutOrStdout())
		t.row("GROUP", "KIND", "NAME", "ACTION", "DISABLED", "PARAMS")
		for _, row := range listed {
			t.row(row.Group, row.Kind, row.Name, string(row.Action), strconv.FormatBool(row.Disabled), strings.Join(row.Params, ","))
		}
		return errors.Join(append(failures, t.flush())...)
	})
	filter, output = filterFlags(cmd), formatFlag(cmd)
	cmd.Flags().Var(output, "out", "argocd's name for --output")
	return cmd
}

func runActionCommand(c *client) *cobra.Command {
	var filter *objectFilter
	var all bool
	var params []string
	cmd := oneApp(c, "run APP ACTION --kind KIND", "Run an action on an object of the app", func(cmd *cobra.Command, name appName) error {
		body := argo.ActionRequest{Action: model.ResourceAction(cmd.Flags().Arg(1))}
		for _, param := range params {
			key, value, ok := strings.Cut(param, "=")
			if !ok || key == "" {
				return errors.New("--param must be of the form NAME=VALUE")
			}
			body.Parameters = append(body.Parameters, api.Info{Name: key, Value: value})
		}
		if filter.want.Kind == "" {
			return errors.New("name the kind of the object with --kind")
		}
		refs, err := filter.objects(cmd.Context(), c, name)
		if err != nil {
			return err
		}
		for _, ref := range refs[1:] {
			if ref.Group != refs[0].Group {
				return fmt.Errorf("the groups %q and %q both have the kind %s: choose one with --group", refs[0].Group, ref.Group, ref.Kind)
			}
			if !all {
				return fmt.Errorf("%d objects match: choose one with --resource-name and --namespace, or give --all", len(refs))
			}
		}
		var failures []error
		for _, ref := range refs {
			body.Group, body.Kind, body.Namespace, body.Name = ref.Group, ref.Kind, ref.Namespace, ref.Name
			if err := c.do(cmd.Context(), name.request(http.MethodPost, "/resource/actions/v2", nil, body)); err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", ref, err))
				continue
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Ran %s on %s.\n", body.Action, ref)
		}
		return errors.Join(failures...)
	})
	cmd.Args = arguments(2, 2)
	filter = filterFlags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "run it on every object that matches")
	cmd.Flags().StringArrayVar(&params, "param", nil, "a parameter of the action, as NAME=VALUE; may be repeated")
	return cmd
}
