package pages

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

// visit is one person at one address, for the length of a request or of one push.
type visit struct {
	*Pages

	ctx context.Context
	who *auth.Identity
	// app is the one that the route's rule was checked against, if any.
	app *model.App
	// view is the path and query, below the base path.
	view  string
	form  url.Values
	route *chi.Context
	theme string
	// partial marks a request of a page that is open already.
	partial bool
	memory  *memory
}

func (p *Pages) visit(r *http.Request) *visit {
	ctx := r.Context()
	v := &visit{
		Pages: p, ctx: ctx, who: auth.From(ctx), app: service.AppOf(ctx),
		view: r.URL.RequestURI(), form: r.URL.Query(), route: chi.RouteContext(ctx), memory: newMemory(pagePatience), partial: isPartial(r),
	}
	if cookie, err := r.Cookie("headway.theme"); err == nil && (cookie.Value == "light" || cookie.Value == "dark") {
		v.theme = cookie.Value
	}
	return v
}

// at returns the same person at another address, with their permissions to it checked.
func (v *visit) at(view string) (*visit, page, error) {
	address, err := url.ParseRequestURI(view)
	if err != nil {
		return nil, nil, errNoPage
	}
	next := *v
	next.view, next.form, next.route = address.RequestURI(), address.Query(), chi.NewRouteContext()
	found, ok := v.live[v.finder.Find(next.route, http.MethodGet, address.Path)]
	if !ok {
		return nil, nil, errNoPage
	}
	if next.ctx, err = v.service.Admit(v.ctx, found.rule, service.AppRef{Name: next.route.URLParam("name")}, ""); err != nil {
		return nil, nil, err
	}
	next.app = service.AppOf(next.ctx)
	return &next, found.show, nil
}

var errNoPage = model.Errorf(model.NotFound, "there is no such page")

func (v *visit) flag(name string) bool { return v.form.Get(name) == "true" }

// number reads a whole number, and gives fallback for anything else.
func (v *visit) number(name string, fallback int) int {
	n, err := strconv.Atoi(v.form.Get(name))
	if err != nil {
		return fallback
	}
	return n
}

// here is the present address with some parameters changed.
func (v *visit) here(pairs ...string) string { return views.With(v.view, pairs...) }

// appPath is an address below the page of the visit's app.
func (v *visit) appPath(below string, pairs ...string) string {
	return views.With(views.AppPath(v.app.ID)+below, pairs...)
}

// tabs are links that set one parameter, to each label in lower case. The first is the default. It also returns the chosen value.
func (v *visit) tabs(from, name string, labels ...string) ([]views.Tab, string) {
	chosen := max(slices.IndexFunc(labels, func(label string) bool { return strings.ToLower(label) == v.form.Get(name) }), 0)
	tabs := make([]views.Tab, len(labels))
	for i, label := range labels {
		tabs[i] = views.Tab{Label: label, Path: views.With(from, name, views.When(i > 0, strings.ToLower(label))), Current: i == chosen}
	}
	return tabs, strings.ToLower(labels[chosen])
}

// frame is what surrounds a page. It is live if socket is set.
func (v *visit) frame(socket string) *views.Frame {
	system := v.service.System.Summary(v.ctx)
	frame := v.bareFrame()
	frame.Socket, frame.Notice, frame.Banner = socket, model.Sentence(system.ReadOnly), v.who.Site().Banner
	frame.Sections = []views.Tab{
		{Label: "Apps", Path: "/apps"},
		{Label: "Sets", Path: "/sets"},
		{Label: "Plan", Path: "/plan"},
		{Label: "History", Path: "/history"},
		{Label: "Deploys", Path: "/deploys"},
		{Label: "System", Path: "/system", Count: system.Faults()},
		{Label: "Settings", Path: "/settings"},
	}
	if service.ReadAudit.Allowed(v.ctx) {
		frame.Sections = append(frame.Sections, views.Tab{Label: "Audit", Path: "/audit"})
	}
	for i, section := range frame.Sections {
		frame.Sections[i].Current = strings.HasPrefix(v.view, section.Path)
	}
	return frame
}

// bareFrame is enough for a fragment, or for a page that anyone may see.
func (v *visit) bareFrame() *views.Frame {
	return &views.Frame{Base: v.base, View: v.view, Theme: v.theme, User: v.who.Name}
}

// field is one of the form, without the space around it.
func (v *visit) field(name string) string { return strings.TrimSpace(v.form.Get(name)) }

// text is a field of several lines, with the line ends that a file would have.
func (v *visit) text(name string) string { return strings.ReplaceAll(v.field(name), "\r\n", "\n") }

// pem is a field that holds a key or a certificate, which must end with a line end.
func (v *visit) pem(name string) string { return views.When(v.field(name) != "", v.text(name)+"\n") }

// lines are those of a field that are not blank.
func (v *visit) lines(name string) (lines []string) {
	for line := range strings.Lines(v.text(name)) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

func (v *visit) sees(app string) bool {
	_, err := v.service.Apps.Get(v.ctx, app)
	return err == nil
}
