//! Installs and upgrades Cluster API providers.
