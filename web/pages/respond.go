package pages

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

// maxFormBytes is above the largest Application that an API server stores.
const maxFormBytes = 4 << 20

type (
	// page is what an address shows now.
	page func(*visit) (views.Page, error)
	// dialog asks about something. Opened by its own address, it lies over the page that it belongs to.
	dialog func(*visit) (templ.Component, error)
	// action answers a POST.
	action func(*visit) (outcome, error)
)

// outcome is what follows an action: one of said, dialog, part and next.
type outcome struct {
	// said announces it, and closes the dialog that asked.
	said   string
	failed bool
	// dialog is a further question.
	dialog templ.Component
	// part replaces the inside of an element of the page.
	part templ.Component
	// next is the page to go to.
	next string
}

func isPartial(r *http.Request) bool { return r.Header.Get("HX-Request-Type") == "partial" }

func (p *Pages) servePage(show page) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := p.visit(r)
		shown, err := show(v)
		if err != nil {
			p.Refuse(w, r, err)
			return
		}
		v.write(w, http.StatusOK, v.frame(rand.Text()), views.Layout(shown))
	}
}

func (p *Pages) serveDialog(ask dialog) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := p.visit(r)
		asked, err := ask(v)
		if err == nil {
			err = v.writeDialog(w, r, asked)
		}
		if err != nil {
			p.Refuse(w, r, err)
		}
	}
}

func (v *visit) writeDialog(w http.ResponseWriter, r *http.Request, asked templ.Component) error {
	if isPartial(r) {
		v.write(w, http.StatusOK, v.bareFrame(), views.Partial("dialogs", asked))
		return nil
	}
	behind, show, err := v.at(pageAbove(r.URL.Path))
	if err != nil {
		return err
	}
	shown, err := show(behind)
	if err != nil {
		return err
	}
	shown.Dialog = asked
	v.write(w, http.StatusOK, behind.frame(rand.Text()), views.Layout(shown))
	return nil
}

// pageAbove is the page that a dialog or an action belongs to.
func pageAbove(path string) string {
	if above := path[:strings.LastIndex(path, "/")]; strings.Count(above, "/") == 2 {
		return above
	}
	return "/apps"
}

func (p *Pages) serveAction(do action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		if err := r.ParseForm(); err != nil {
			p.Refuse(w, r, model.Errorf(model.Invalid, "the form cannot be read: %w", err))
			return
		}
		v := p.visit(r)
		v.form = r.Form
		result, err := do(v)
		if err == nil {
			err = v.writeOutcome(w, r, result)
		}
		if err != nil {
			p.Refuse(w, r, err)
		}
	}
}

func (v *visit) writeOutcome(w http.ResponseWriter, r *http.Request, result outcome) error {
	switch {
	case result.dialog != nil:
		return v.writeDialog(w, r, result.dialog)
	case !isPartial(r) && result.next == "":
		v.redirect(pageAbove(r.URL.Path))(w, r)
	case !isPartial(r):
		v.redirect(result.next)(w, r)
	case result.part != nil:
		v.write(w, http.StatusOK, v.bareFrame(), result.part)
	case result.next != "":
		w.Header().Set("HX-Redirect", v.base+result.next)
	default:
		w.Header().Set("HX-Trigger", "headway:done")
		v.write(w, http.StatusOK, v.bareFrame(), views.Toast(cmp.Or(views.When(result.failed, views.Bad), views.OK), result.said))
	}
	return nil
}

func (p *Pages) redirect(path string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, p.base+path, http.StatusSeeOther) }
}

// Refuse answers with an error: beside the form that was sent, as a toast for a button, or as a whole page.
func (p *Pages) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	v, status, text := p.visit(r), auth.Status(err), model.Sentence(api.RedactText(err.Error()))
	if status == http.StatusInternalServerError && !errors.Is(err, context.Canceled) {
		p.log.Warn("a dashboard request failed", "path", r.URL.Path, "error", err)
	}
	switch source := r.Header.Get("HX-Source"); {
	case !isPartial(r) && !v.who.SignedIn() && !v.who.Anonymous:
		v.write(w, status, v.bareFrame(), views.Alone(problem(err)))
	case !isPartial(r):
		// What is missing and what is forbidden must look the same, so the page does not name its address.
		v.view = "/apps"
		v.write(w, status, v.frame(""), views.Layout(problem(err)))
	case strings.HasPrefix(source, "form#editor"):
		v.write(w, status, v.bareFrame(), views.Partial("form-error", views.Notice(views.Bad, text)))
	case strings.HasPrefix(source, "form#"), source == "div#dialog-body":
		v.write(w, status, v.bareFrame(), views.Partial("dialog-error", views.Notice(views.Bad, text)))
	default:
		v.write(w, status, v.bareFrame(), views.Toast(views.Bad, text))
	}
}

func problem(err error) views.Page {
	symbol, title, text := "warning", "This page cannot be shown", model.Sentence(err.Error())
	switch {
	case auth.Hidden(err):
		symbol, title, text = "lock", "Not found, or not permitted", "Either there is no such thing, or your roles do not let you see it."
	case model.CodeOf(err) == model.Refused:
		symbol, title = "lock", "Not permitted"
	case model.CodeOf(err) == model.NotFound:
		symbol, title = "search", "Not found"
	}
	return views.Page{Title: title, Body: views.Problem(symbol, title, text, views.Action{Label: "All apps", Link: "/apps"})}
}

func (v *visit) write(w http.ResponseWriter, status int, frame *views.Frame, content templ.Component) {
	var html bytes.Buffer
	if err := content.Render(views.WithFrame(v.ctx, frame), &html); err != nil {
		http.Error(w, "The page could not be drawn: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Add("Vary", "HX-Request-Type")
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // The browser has gone.
}

func (p *Pages) serveSignIn(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	site := v.who.Site()
	v.write(w, http.StatusOK, v.bareFrame(), views.SignInPage(views.SignIn{
		Failure: auth.SignInMessage(v.form.Get("error")), Return: v.form.Get("return"), Provider: site.SSO, Passwords: site.Passwords,
	}))
}
