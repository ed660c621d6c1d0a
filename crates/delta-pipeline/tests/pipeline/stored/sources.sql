CREATE SCHEMA raw COMMENT 'As it arrives';
CREATE TABLE raw.events AS
  FROM VALUES (1, 'Wien', 'U', 10), (1, 'Linz', 'U', 30), (2, 'Pécs', 'U', 10), (2, NULL, 'D', 40) AS v(id, city, op, seq);
CREATE VIEW raw.moves (person, place) AS SELECT id, city FROM raw.events WHERE op = 'U';
