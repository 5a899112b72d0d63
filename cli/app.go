package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
	"headway/web/rpc"
)

const appsPath = "/api/v1/applications"

func appCommand(c *client) *cobra.Command {
	cmd := group("app", "Manage apps",
		listCommand(c), getCommand(c), whyCommand(c), diffCommand(c), manifestsCommand(c), historyCommand(c), logsCommand(c),
		createCommand(c), setCommand(c), syncCommand(c), rollbackCommand(c), waitCommand(c), deleteCommand(c), deleteResourceCommand(c),
		terminateCommand(c), actionsCommand(c),
		plainCommand(c, "confirm-deletion", "Let a prune or a deletion that waits for a person go on", http.MethodPost, "/confirm-deletion", "The deletions of %s are confirmed."),
		plainCommand(c, "pause", "Hold auto-sync", http.MethodPost, "/pause", "Auto-sync of %s is paused."),
		plainCommand(c, "resume", "Lift a pause of auto-sync, or the hold after a rollback or a takeover", http.MethodPost, "/resume", "Auto-sync of %s is resumed."),
	)
	return withAppNamespace(cmd)
}

func withAppNamespace(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().StringP("app-namespace", "N", "", "namespace of the Application; or name it as NAMESPACE/NAME")
	return cmd
}

// appName is an app as the command line names it.
type appName struct{ namespace, name string }

// parseName takes NAME, NAMESPACE/NAME, or the NAMESPACE_NAME that pages show.
func parseName(cmd *cobra.Command, text string) appName {
	if namespace, name, ok := strings.Cut(strings.Replace(text, "_", "/", 1), "/"); ok {
		return appName{namespace, name}
	}
	return appName{cmd.Flag("app-namespace").Value.String(), text}
}

func (n appName) String() string { return strings.TrimPrefix(n.namespace+"/"+n.name, "/") }

// request is a call of the route at suffix below the app's own.
func (n appName) request(method, suffix string, query url.Values, body any) request {
	all := url.Values{}
	maps.Copy(all, query)
	if n.namespace != "" {
		all.Set("appNamespace", n.namespace)
	}
	// An empty name, as from an unset variable, must not turn into the route of all apps.
	return request{method: method, path: appsPath + "/" + url.PathEscape(cmp.Or(n.name, "-")) + suffix, query: all, body: body}
}

func (n appName) get(suffix string, query url.Values) request {
	return n.request(http.MethodGet, suffix, query, nil)
}

func (c *client) app(ctx context.Context, name appName) (*api.Application, error) {
	return call[*api.Application](ctx, c, name.get("", nil))
}

func (c *client) states(ctx context.Context, query url.Values) ([]rest.State, error) {
	list, err := call[rpc.List[rest.State]](ctx, c, request{method: http.MethodGet, path: "/api/v1/states", query: query})
	return list.Items, err
}

// operations returns an app's last operations, newest first.
func (c *client) operations(ctx context.Context, name appName) ([]*model.Operation, error) {
	state, err := call[rest.State](ctx, c, name.get("/state", nil))
	if err != nil {
		return nil, err
	}
	list, err := call[rpc.List[*model.Operation]](ctx, c, request{method: http.MethodGet, path: "/api/v1/operations", query: url.Values{"app": {state.App}}})
	return list.Items, err
}

// oneApp makes a command whose first argument is an app.
func oneApp(c *client, use, short string, run func(cmd *cobra.Command, name appName) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: arguments(1, 1), ValidArgsFunction: completeApps(c),
		RunE: func(cmd *cobra.Command, args []string) error { return run(cmd, parseName(cmd, args[0])) },
	}
}

// manyApps makes a command for the apps that are named, or that a selector picks.
func manyApps(c *client, use, short string, run func(cmd *cobra.Command, names []appName) error) *cobra.Command {
	var selector string
	cmd := &cobra.Command{
		Use: use + " [APP... | -l SELECTOR]", Short: short, ValidArgsFunction: completeApps(c),
		RunE: func(cmd *cobra.Command, args []string) error {
			if (len(args) == 0) == (strings.TrimSpace(selector) == "") {
				return errors.New("name one or more apps, or give --selector, but not both")
			}
			if len(args) == 0 {
				states, err := c.states(cmd.Context(), url.Values{"selector": {selector}, "appNamespace": {parseName(cmd, "").namespace}})
				if err != nil {
					return err
				}
				if len(states) == 0 {
					return fmt.Errorf("no app matches the selector %s", selector)
				}
				for _, state := range states {
					args = append(args, state.App)
				}
			}
			var names []appName
			for _, arg := range args {
				if name := parseName(cmd, arg); !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
			return run(cmd, names)
		},
	}
	cmd.Flags().StringVarP(&selector, "selector", "l", "", "label selector of the apps")
	return cmd
}

func completeApps(c *client) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		states, _ := c.states(ctx, nil) // With no server there is nothing to offer.
		var names []cobra.Completion
		for _, state := range states {
			if name := displayName(state); strings.HasPrefix(name, typed) {
				names = append(names, cobra.CompletionWithDesc(name, string(state.Sync)+", "+string(state.Health)))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func displayName(state rest.State) string { return strings.Replace(state.App, "_", "/", 1) }

// plainCommand makes a command that sends one request with no options.
func plainCommand(c *client, name, short, method, suffix, done string) *cobra.Command {
	return oneApp(c, name+" APP", short, func(cmd *cobra.Command, app appName) error {
		if err := c.do(cmd.Context(), app.request(method, suffix, nil, nil)); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), done+"\n", app)
		return nil
	})
}

// refreshFlags adds --refresh and --hard-refresh, and returns a function that gives their query.
func refreshFlags(cmd *cobra.Command) func() url.Values {
	normal := cmd.Flags().Bool("refresh", false, "compare with the repository first")
	hard := cmd.Flags().Bool("hard-refresh", false, "compare first, and render without the cache")
	return func() url.Values {
		switch {
		case *hard:
			return url.Values{"refresh": {"hard"}}
		case *normal:
			return url.Values{"refresh": {"normal"}}
		}
		return url.Values{}
	}
}
