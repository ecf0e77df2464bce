//! The console.

mod approvals;
mod browsers;
mod budgets;
mod confirmation;
mod form;
mod pages;
mod sessions;

use reqwest::RequestBuilder;

use crate::harness::*;

/// A person who has signed in to a tenant's console, at a provider that a test can steer.
#[derive(Clone)]
pub struct Person {
    pub browser: Visitor,
    pub console: String,
    pub form_token: String,
}

impl Person {
    pub async fn sign_in(provider: &Provider, endpoint: &Endpoint, claims: Value) -> Self {
        provider.state().id_token = claims;
        let mut browser = Visitor::default();
        let console = endpoint.beside("/console");
        let page = browser.follow(&format!("{console}/account")).await;
        Self { form_token: page.field("form_token").to_owned(), browser, console }
    }

    pub async fn open(&self, page: &str) -> Answer {
        self.browser.clone().open(&format!("{}{page}", self.console)).await
    }

    pub fn form(&self, page: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        without_redirects()
            .post(format!("{}{page}", self.console))
            .form(&[fields, &[("form_token", &*self.form_token)]].concat())
    }

    pub async fn send(&self, form: RequestBuilder) -> Answer {
        self.browser.clone().send(form).await
    }

    pub async fn post(&self, page: &str, fields: &[(&str, &str)]) -> Answer {
        self.send(self.form(page, fields)).await
    }
}

/// The page of the request that a model is told of, as what follows `/console`.
pub fn page_in(words: &str) -> String {
    words.split_once("/console").unwrap_or_else(|| panic!("no link in {words}")).1.split(' ').next().unwrap().to_owned()
}
