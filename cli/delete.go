package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"headway/syncer/model"
)

// forceFlags are common to the deletion of an app and of one object.
type forceFlags struct{ force, removeFinalizers, yes bool }

func (f *forceFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.force, "force", false, "delete in the background, in no order, with no hooks, and wait for no child")
	cmd.Flags().BoolVar(&f.removeFinalizers, "remove-finalizers", false, "with --force, also remove the finalizers that block")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
}

func (f *forceFlags) query() (url.Values, error) {
	if f.removeFinalizers && !f.force {
		return nil, errors.New("--remove-finalizers needs --force")
	}
	return url.Values{"force": {strconv.FormatBool(f.force)}, "removeFinalizers": {strconv.FormatBool(f.removeFinalizers)}}, nil
}

func deleteCommand(c *client) *cobra.Command {
	var (
		force         forceFlags
		cascade, wait bool
		propagation   string
	)
	f := &follower{client: c}
	cmd := manyApps(c, "delete", "Delete apps, and by default their objects", func(cmd *cobra.Command, names []appName) error {
		query, err := force.query()
		if err != nil {
			return err
		}
		query.Set("cascade", strconv.FormatBool(cascade))
		query.Set("propagationPolicy", propagation)
		person := newPrompt(cmd)
		for _, name := range names {
			// Like argocd, it asks no script about a plain deletion.
			if !force.yes && (person.terminal != nil || force.force) {
				if err := review(cmd, c, name.get("/preview/delete", query), person, name.name); err != nil {
					return err
				}
			}
			if err := c.do(cmd.Context(), name.request(http.MethodDelete, "", query, nil)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			fmt.Fprintf(f.out(), "The deletion of %s has begun.\n", name)
		}
		if !wait {
			return nil
		}
		ctx, cancel := f.context()
		defer cancel()
		return f.each(names, func(name appName) error { return f.awaitDeletion(ctx, name) })
	})
	f.addTimeout(cmd)
	force.add(cmd)
	cmd.Flags().BoolVar(&cascade, "cascade", true, "delete the app's objects too")
	cmd.Flags().StringVarP(&propagation, "propagation-policy", "p", "", "foreground, which is the default, or background")
	cmd.Flags().BoolVar(&wait, "wait", false, "show the steps until the app is gone")
	return cmd
}

// review shows a plan, and asks for a word to confirm it.
func review(cmd *cobra.Command, c *client, plan request, person *prompt, word string) error {
	preview, err := call[*model.Preview](cmd.Context(), c, plan)
	if err != nil {
		return err
	}
	if err := printPreview(cmd.ErrOrStderr(), preview); err != nil {
		return err
	}
	return person.confirm(word)
}

func deleteResourceCommand(c *client) *cobra.Command {
	var force forceFlags
	cmd := oneApp(c, "delete-resource APP GROUP:KIND:NAMESPACE/NAME", "Delete one object of an app, such as a hook that hangs", func(cmd *cobra.Command, name appName) error {
		query, err := force.query()
		if err != nil {
			return err
		}
		app, err := c.app(cmd.Context(), name)
		if err != nil {
			return err
		}
		ref, err := resolveResource(app, cmd.Flags().Arg(1))
		if err != nil {
			return err
		}
		if person := newPrompt(cmd); !force.yes && (person.terminal != nil || force.force) {
			if err := person.confirm(ref.Name); err != nil {
				return err
			}
		}
		query.Set("group", ref.Group)
		query.Set("kind", ref.Kind)
		query.Set("namespace", ref.Namespace)
		query.Set("resourceName", ref.Name)
		if err := c.do(cmd.Context(), name.request(http.MethodDelete, "/resource", query, nil)); err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The deletion of %s has begun.\n", ref)
		return nil
	})
	cmd.Args = arguments(2, 2)
	force.add(cmd)
	return cmd
}
