//! The user and the password, and the token that etcd gives for them.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use etcd_client::Client;
use http::HeaderValue;
use tokio::time::timeout;

use super::{
    errors::{Fault, FaultKind},
    flags::Hidden,
    settings::{Settings, read},
};
use crate::{
    store::StoreError,
    tidy::{BYTE_ORDER_MARK, tidy, without_line_end},
};

pub type Token = Option<HeaderValue>;

pub struct Login {
    user: String,
    password: Password,
}

enum Password {
    Given(Hidden),
    File(PathBuf),
}

/// Gives no token without `--user`, or where etcd has no users: as with etcdctl, credentials can
/// be rolled out before etcd asks for them.
pub async fn log_in(settings: &Settings, client: &Client) -> Result<Token, Fault> {
    let Some(login) = &settings.login else { return Ok(None) };
    let password = login.password().map_err(Fault::bad_file)?;
    let (mut client, limit) = (client.auth_client(), settings.command_timeout);
    let token = match timeout(limit, client.authenticate(login.user.clone(), password)).await {
        Ok(Ok(reply)) => HeaderValue::from_str(reply.token())
            .map_err(|_| StoreError::Unknown("its token is not text".into()).into()),
        Ok(Err(error)) => Err(Fault::from(error)),
        Err(_) => Err(Fault::no_answer(limit)),
    };
    match token {
        Err(fault) if fault.kind == FaultKind::AuthDisabled => Ok(None),
        token => token.map(Some).map_err(Fault::before_sending),
    }
}

impl Login {
    pub fn new(
        user: Option<Hidden>,
        password: Option<Hidden>,
        file: Option<PathBuf>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(Hidden(user)) = user else {
            ensure!(password.is_none(), "--password needs --user");
            ensure!(file.is_none(), "--password-file needs --user");
            return Ok(None);
        };
        let given = |password: &str| Password::Given(Hidden(tidy(password).to_owned()));
        // Quotes may also stand around the whole of NAME:PASSWORD.
        let (user, password) = match (tidy(&user).split_once(':'), password, file) {
            (Some((name, inline)), None, None) => (name, given(inline)),
            (None, Some(Hidden(password)), None) => (&*user, given(&password)),
            (None, None, Some(file)) => (&*user, Password::File(file)),
            (None, None, None) => bail!("--user needs --password-file or --password"),
            _ => bail!("give only one of --user NAME:PASSWORD, --password and --password-file"),
        };
        let login = Self { user: tidy(user).to_owned(), password };
        ensure!(!login.user.is_empty(), "--user has no name");
        login.password()?;
        Ok(Some(login))
    }

    fn password(&self) -> anyhow::Result<String> {
        let password = match &self.password {
            Password::Given(Hidden(password)) => password.clone(),
            // Quotes and spaces stay, so that a password with them can be given in some way.
            Password::File(path) => {
                let text = read("--password-file", path)?;
                without_line_end(text.trim_start_matches(BYTE_ORDER_MARK)).to_owned()
            }
        };
        ensure!(!password.is_empty(), "the password from --user or --password-file is empty");
        Ok(password)
    }
}
