package syncer

import (
	"context"
	"errors"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/exchange"
	"headway/syncer/internal/replica"
	"headway/syncer/model"
)

const (
	// failoverWait is how long a request waits for a cluster to have a replica, which is past the time that a takeover takes.
	failoverWait = 25 * time.Second
	retryEvery   = 100 * time.Millisecond
)

// none is the argument or the reply of a call that has none.
type none = struct{}

// call is one that runs where its subject is: an app's ID, or a cluster's address.
type call[In, Out any] func(ctx context.Context, subject string, in In) (Out, error)

type request[In any] struct {
	Subject string
	In      In
}

// routing says how a call finds its replica, and what it does there.
type routing struct {
	// locate returns the cluster of a subject, or false for one that is not known.
	locate func(subject string) (server string, known bool)
	// repeatable means that the call can be made again when its answer was lost.
	repeatable bool
	// shows means that every replica is to show its result before it returns.
	shows bool
}

// route offers a call to the other replicas, and returns the means to make it on the right one.
func route[In, Out any](r *Router, name string, how routing, local call[In, Out]) call[In, Out] {
	method := replica.Offer(r.exchange.Server, name, func(ctx context.Context, asked request[In]) (out Out, err error) {
		if err := r.runsHere(how, asked.Subject); err != nil {
			return out, err
		}
		return local(ctx, asked.Subject, asked.In)
	})
	return forward(r, how, local, func(ctx context.Context, p *exchange.Peer, asked request[In]) (Out, error) {
		return method.Call(ctx, p.Client, asked)
	})
}

func (r *Router) runsHere(how routing, subject string) error {
	if server, known := how.locate(subject); !known || !r.shared.Gate.Share().Runs(server) {
		return model.Errorf(model.Unavailable, "%w", model.ErrElsewhere)
	}
	return nil
}

// forward tries again for as long as the call is known not to have been carried out.
func forward[In, Out any](r *Router, how routing, local call[In, Out], remote func(context.Context, *exchange.Peer, request[In]) (Out, error)) call[In, Out] {
	return func(ctx context.Context, subject string, in In) (out Out, err error) {
		if m, err := r.apps.Member(subject); err == nil && how.shows {
			defer r.show(ctx, m.Object())
		}
		for giveUp := time.Now().Add(failoverWait); ; {
			server, known := how.locate(subject)
			if p := r.exchange.Holder(server); !known || r.shared.Gate.Share().Runs(server) {
				out, err = local(ctx, subject, in)
			} else if p != nil {
				out, err = remote(ctx, p, request[In]{subject, in})
			} else {
				err = model.Errorf(model.Unavailable, "%w, and no other that does can be reached: the System page lists them", model.ErrElsewhere)
			}
			if again := errors.Is(err, model.ErrElsewhere) || how.repeatable && errors.Is(err, replica.ErrNoAnswer); !again || time.Now().After(giveUp) {
				return out, err
			}
			select {
			case <-ctx.Done():
				return out, err
			case <-time.After(retryEvery):
			}
		}
	}
}

// show has every replica catch up with an app, as the caller's next request may reach any of them.
func (r *Router) show(ctx context.Context, app *api.Application) {
	var own sync.WaitGroup
	defer own.Wait()
	own.Go(func() { r.exchange.CatchUp(ctx, app.Namespace, app.Name) })
	exchange.Broadcast(ctx, r.exchange, r.everywhere.catchUp, [2]string{app.Namespace, app.Name}, 0)
}

func (r *Router) locateApp(id string) (string, bool) {
	m, err := r.apps.Member(id)
	if err != nil {
		return "", false
	}
	return m.Server(), true
}

// locateCluster takes "" for the leader.
func locateCluster(server string) (string, bool) { return server, true }

func (r *Router) serverOf(app *api.Application) string {
	return application.ServerOf(r.shared.Settings.Snapshot(), app)
}

// These give a method of the engine the form of a call.

func withNoArgument[Out any](method func(context.Context, string) (Out, error)) call[none, Out] {
	return func(ctx context.Context, subject string, _ none) (Out, error) { return method(ctx, subject) }
}

func withNoReply[In any](method func(context.Context, string, In) error) call[In, none] {
	return func(ctx context.Context, subject string, in In) (none, error) {
		return none{}, method(ctx, subject, in)
	}
}

func withNeither(method func(context.Context, string) error) call[none, none] {
	return func(ctx context.Context, subject string, _ none) (none, error) { return none{}, method(ctx, subject) }
}

func onlyError[Out any](_ Out, err error) error { return err }
