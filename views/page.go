// Package views draws the dashboard: templ components over plain data, with no I/O and no clock.
//
// The same data gives the same HTML, so that a region is pushed only when it has changed.
// Times are sent as instants, and the browser turns them into "4 min ago".
// Paths in view data leave the base path out; href adds it.
package views

import (
	"context"
	"io"
	"strings"

	"github.com/a-h/templ"
)

// Page is what one address shows.
type Page struct {
	Title string
	Body  templ.Component
	// Dialog, if set, is open over the body.
	Dialog templ.Component
}

// Frame is what surrounds every page, and what any component may need to know of the request.
type Frame struct {
	// Base is the path that Headway is served under, with no final slash.
	Base string
	// View is the path and query of the page.
	View  string
	Theme string
	// User is empty for an anonymous visitor.
	User     string
	Sections []Tab
	// Notice says why Headway only observes, and Banner is the administrator's announcement.
	Notice, Banner string
	// Socket tells this answer's websocket from the last one's. It is empty for a page that is not live.
	Socket string
}

type (
	frameKey   struct{}
	regionsKey struct{}
)

// WithFrame returns the context in which to render components.
func WithFrame(ctx context.Context, frame *Frame) context.Context {
	return context.WithValue(ctx, frameKey{}, frame)
}

func frameOf(ctx context.Context) *Frame {
	frame, _ := ctx.Value(frameKey{}).(*Frame)
	return frame
}

// Region is a part of a page that is kept up to date.
type Region struct{ ID, HTML string }

// Live marks its children as a region: on any page, `@Live("id") { ... }` is all that it takes
// to have them pushed when they change. Regions do not nest, and hold no text fields.
func Live(id string) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		children := templ.GetChildren(ctx)
		ctx = templ.ClearChildren(ctx)
		regions, collecting := ctx.Value(regionsKey{}).(*[]Region)
		if !collecting {
			return region(id, children).Render(ctx, w)
		}
		var html strings.Builder
		err := children.Render(ctx, &html)
		*regions = append(*regions, Region{ID: id, HTML: html.String()})
		return err
	})
}

// Regions renders the live regions of a page and of its frame.
func Regions(ctx context.Context, page Page) ([]Region, error) {
	var regions []Region
	ctx = context.WithValue(ctx, regionsKey{}, &regions)
	err := templ.Join(navigation(), observing(), page.Body).Render(ctx, io.Discard)
	return regions, err
}

// Loaded is data that has to be asked of a cluster or the store, and so may be late or fail.
type Loaded[T any] struct {
	// Value is the last that was read, if Have is set.
	Value T
	Have  bool
	// Failure is why the latest read failed.
	Failure string
}

// Tab is one of several links, of which one is the present page.
type Tab struct {
	Label, Path string
	Current     bool
	// Count is shown unless it is zero.
	Count int
}

// Option is a choice in a select.
type Option struct{ Value, Label string }

// Style is how much a button stands out.
type Style string

// The styles besides the plain one.
const (
	Primary Style = "primary"
	Danger  Style = "danger"
)

// Action is a button. Exactly one of Post, Dialog and Link holds its path.
type Action struct {
	ID, Label, Icon    string
	Style              Style
	Post, Dialog, Link string
	// Denied, if set, disables the button and says why.
	Denied string
}

// Pager moves through a long list. A link with no path is left out.
type Pager struct {
	// Range says which rows are shown, if that is known.
	Range       string
	Back, Ahead Tab
}
