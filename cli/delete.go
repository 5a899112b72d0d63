package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spf13/cobra"

	"headway/syncer/model"
	"headway/web/rest"
)

// forceFlags are common to the deletion of an app and of one object.
type forceFlags struct{ force, removeFinalizers, yes bool }

func (f *forceFlags) add(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.force, "force", false, "delete in the background, in no order, with no hooks, and wait for no child")
	cmd.Flags().BoolVar(&f.removeFinalizers, "remove-finalizers", false, "with --force, also remove the finalizers that block")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
}

// asks reports whether a person must confirm. Like argocd, it asks no script about a plain deletion.
func (f *forceFlags) asks(person *prompt) bool { return !f.yes && (person.terminal != nil || f.force) }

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
		person, projects := newPrompt(cmd), map[appName]string{}
		for _, name := range names {
			// Once the app is gone, only its project tells that from a missing permission.
			if state, err := call[rest.State](cmd.Context(), c, name.get("/state", nil)); err == nil {
				projects[name] = state.Project
			}
			d := deletion{client: c, name: name, query: query}
			if force.asks(person) {
				err = d.confirmAndSend(cmd, person, name.name)
			} else {
				err = d.send(cmd.Context(), "")
			}
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			fmt.Fprintf(f.out(), "The deletion of %s has begun.\n", name)
		}
		if !wait {
			return nil
		}
		ctx, cancel := f.context()
		defer cancel()
		return eachApp(names, func(name appName) error { return f.awaitDeletion(ctx, name, projects[name]) })
	})
	f.addTimeout(cmd)
	force.add(cmd)
	cmd.Flags().BoolVar(&cascade, "cascade", true, "delete the app's objects too")
	cmd.Flags().StringVarP(&propagation, "propagation-policy", "p", "", "foreground, which is the default, or background")
	cmd.Flags().BoolVar(&wait, "wait", false, "show the steps until the app is gone")
	return cmd
}

// deletion is the request to delete an app, or with the suffix "/resource" one of its objects.
type deletion struct {
	client *client
	name   appName
	suffix string
	query  url.Values
}

func (d deletion) preview(ctx context.Context) (*model.Preview, error) {
	return call[*model.Preview](ctx, d.client, d.name.get("/preview/delete", d.query))
}

// send takes the digest of the preview that was confirmed, if there was one.
func (d deletion) send(ctx context.Context, digest string) error {
	query := maps.Clone(d.query)
	query.Set("digest", digest)
	return d.client.do(ctx, d.name.request(http.MethodDelete, d.suffix, query, nil))
}

// confirmAndSend shows the plan and asks for a word, and does both again if the plan has changed by then.
func (d deletion) confirmAndSend(cmd *cobra.Command, person *prompt, word string) error {
	ctx := cmd.Context()
	preview, err := d.preview(ctx)
	for err == nil {
		if err := printPreview(cmd.ErrOrStderr(), preview); err != nil {
			return err
		}
		if err := person.confirm(word); err != nil {
			return err
		}
		shown := preview.Digest
		refused := d.send(ctx, shown)
		if statusOf(refused) != http.StatusBadRequest {
			return refused
		}
		if preview, err = d.preview(ctx); err != nil || preview.Digest == shown {
			return refused
		}
		fmt.Fprintln(cmd.ErrOrStderr(), "The plan has changed since it was shown, so nothing was deleted. It is now:")
	}
	return err
}

func deleteResourceCommand(c *client) *cobra.Command {
	var (
		force       forceFlags
		confirmLoss bool
	)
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
		query.Set("group", ref.Group)
		query.Set("kind", ref.Kind)
		query.Set("namespace", ref.Namespace)
		query.Set("resourceName", ref.Name)
		query.Set("confirmLoss", strconv.FormatBool(confirmLoss))
		d := deletion{client: c, name: name, suffix: "/resource", query: query}
		// If there is no preview, the deletion itself says why.
		if preview, err := d.preview(cmd.Context()); err == nil && preview.Loss != "" && !confirmLoss {
			return exitError{exitServer, fmt.Errorf("%s was not deleted, as Headway itself needs it. %s\nTo accept that, pass --confirm-loss", ref, preview.Loss)}
		}
		if person := newPrompt(cmd); force.asks(person) {
			err = d.confirmAndSend(cmd, person, ref.Name)
		} else {
			err = d.send(cmd.Context(), "")
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "The deletion of %s has begun.\n", ref)
		return nil
	})
	cmd.Args = arguments(2, 2)
	cmd.Flags().BoolVar(&confirmLoss, "confirm-loss", false, "delete even an object that Headway itself needs; --yes does not imply it")
	force.add(cmd)
	return cmd
}
